# The residual gradient.
_target_: td_deep.rules.gradient_td.Residual
