# Sarsa(lambda), with accumulating or replacing traces.
_target_: td_deep.agent.rules.traces.SarsaLambda
lam: 0.8
replacing: false
