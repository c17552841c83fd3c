# Adam.
_target_: td_deep.agent.optimizers.methods.Adam
lr: 0.001
beta1: 0.9
beta2: 0.999
eps: 1.0e-8
ridge: 0.0
weight_decay: 0.0
clip: null  # the largest norm of a direction
