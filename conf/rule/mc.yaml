# Monte Carlo.
_target_: td_deep.agent.rules.prediction.MonteCarlo
n: 1000  # the longest return; past it, and at a truncation, it bootstraps
first_visit: false
huber: null
dr3: null  # the weight of the DR3 penalty
