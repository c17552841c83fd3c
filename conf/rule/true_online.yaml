# True online TD(lambda).
_target_: td_deep.rules.traces.TrueOnline
lam: 0.8
