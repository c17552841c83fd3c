# n-step Expected Sarsa.
_target_: td_deep.agent.rules.control.ExpectedSarsa
n: 1
huber: null
dr3: null  # the weight of the DR3 penalty
