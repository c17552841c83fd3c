# n-step Sarsa.
_target_: td_deep.rules.control.Sarsa
n: 1
huber: null
