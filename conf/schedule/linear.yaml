# optimizer.lr, falling linearly to end * optimizer.lr.
_target_: td_deep.agent.optimizers.schedules.Falling
steps: ${steps}  # over which it falls
end: 0.0
