# Conservative Q-learning, for offline data.
_target_: td_deep.agent.rules.regularized.CQL
n: 1
alpha: 1.0  # the weight of the penalty
pick_online: false
value_online: false
huber: null
dr3: null  # the weight of the DR3 penalty
