# n-step Expected Sarsa.
_target_: td_deep.rules.control.ExpectedSarsa
n: 1
huber: null
