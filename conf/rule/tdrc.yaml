# TD with regularized corrections.
_target_: td_deep.agent.rules.gradient_td.TDC
secondary_ratio: 1.0  # the second weight vector's step size over the first's
regularization: 1.0
