# Bootstrap from the online weights.
_target_: td_deep.optimizers.targets.NoTarget
