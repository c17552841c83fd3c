# Watkins's Q(lambda): an action that is not greedy cuts the trace.
_target_: td_deep.agent.rules.q_lambda.QLambda
lam: 0.8
