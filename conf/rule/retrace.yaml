# Retrace(lambda), cut at n steps.
_target_: td_deep.agent.rules.control.Retrace
lam: 1.0
n: 8
target_epsilon: 0.0  # of the policy that is learned
huber: null
dr3: null  # the weight of the DR3 penalty
