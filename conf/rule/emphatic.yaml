# Emphatic TD(lambda).
_target_: td_deep.agent.rules.traces.Emphatic
lam: 0.0
