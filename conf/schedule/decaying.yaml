# optimizer.lr * (1 + updates / scale) ** -power.
_target_: td_deep.agent.optimizers.schedules.Decaying
power: 0.75
scale: 100.0
