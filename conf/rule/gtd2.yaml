# GTD2.
_target_: td_deep.agent.rules.gradient_td.GTD2
secondary_ratio: 1.0  # the second weight vector's step size over the first's
regularization: 0.0
