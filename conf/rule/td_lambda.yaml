# TD(lambda), with accumulating or replacing traces.
_target_: td_deep.agent.rules.traces.TDLambda
lam: 0.8
replacing: false
