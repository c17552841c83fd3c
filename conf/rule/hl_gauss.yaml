# HL-Gauss: Q-learning by classification, with targets smoothed by a Gaussian.
_target_: td_deep.agent.rules.categorical.HLGauss
n: 1
atoms: 51
low: null  # null: minus the largest value that the rewards allow
high: null
sigma: 0.75  # in bins
dr3: null  # the weight of the DR3 penalty
