# The step size stays optimizer.lr.
_target_: td_deep.agent.optimizers.schedules.Constant
