# ObGD: SGD whose step is cut short where it could overshoot the target.
_target_: td_deep.agent.optimizers.obgd.ObGD
lr: 1.0
kappa: 2.0  # the margin of safety; 0 gives SGD
ridge: 0.0
weight_decay: 0.0
clip: null  # the largest norm of a direction
