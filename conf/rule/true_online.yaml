# True online TD(lambda).
_target_: td_deep.agent.rules.traces.TrueOnline
lam: 0.8
