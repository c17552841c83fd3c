# The residual gradient.
_target_: td_deep.agent.rules.gradient_td.Residual
