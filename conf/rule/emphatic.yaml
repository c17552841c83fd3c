# Emphatic TD(lambda).
_target_: td_deep.rules.traces.Emphatic
lam: 0.0
