# Adagrad.
_target_: td_deep.agent.optimizers.methods.Adagrad
lr: 0.1
eps: 1.0e-10
ridge: 0.0
weight_decay: 0.0
clip: null  # the largest norm of a direction
