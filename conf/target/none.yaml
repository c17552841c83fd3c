# Bootstrap from the online weights.
_target_: td_deep.agent.optimizers.targets.NoTarget
