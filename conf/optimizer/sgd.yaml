# On a table, exactly V <- V + lr * TD error.
_target_: td_deep.agent.optimizers.methods.SGD
lr: 0.1
ridge: 0.0
weight_decay: 0.0
clip: null  # the largest norm of a direction
