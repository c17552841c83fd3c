# The forward view: the lambda-return, cut at n steps.
_target_: td_deep.agent.rules.prediction.LambdaReturn
lam: 0.8
n: 128
huber: null
dr3: null  # the weight of the DR3 penalty
