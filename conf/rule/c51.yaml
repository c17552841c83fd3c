# C51: a categorical distribution of returns.
_target_: td_deep.agent.rules.categorical.C51
n: 1
atoms: 51
low: null  # null: minus the largest value that the rewards allow
high: null
dr3: null  # the weight of the DR3 penalty
