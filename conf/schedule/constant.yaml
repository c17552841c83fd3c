# The step size stays optimizer.lr.
_target_: td_deep.optimizers.schedules.Constant
