# Move a target network toward the weights.
_target_: td_deep.agent.optimizers.targets.Polyak
tau: 0.01
every: 1  # updates between moves
