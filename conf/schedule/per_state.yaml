# optimizer.lr * (1 + visits / scale) ** -power, for each entry of a table.
_target_: td_deep.agent.optimizers.schedules.PerState
power: 0.75
scale: 1.0
