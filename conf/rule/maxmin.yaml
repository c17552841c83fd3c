# Maxmin Q-learning: an ensemble that bootstraps from its lowest estimate.
_target_: td_deep.agent.rules.ensembles.Maxmin
n: 1
members: 2
subset: null  # the target is the lowest of so many random members, as in REDQ; null: of all
learners: null  # so many random members learn from each batch; null: all
dr3: null  # the weight of the DR3 penalty
