# Semi-gradient n-step TD.
_target_: td_deep.agent.rules.prediction.TD
n: 1
huber: null
dr3: null  # the weight of the DR3 penalty
