# Move a target network toward the weights at every update.
_target_: td_deep.optimizers.targets.Polyak
tau: 0.01
