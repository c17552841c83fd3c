# RMSProp.
_target_: td_deep.agent.optimizers.methods.RMSProp
lr: 0.001
alpha: 0.99
eps: 1.0e-8
ridge: 0.0
weight_decay: 0.0
clip: null  # the largest norm of a direction
