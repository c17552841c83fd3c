def action_gap(learner, steps):
    """How far the best action's value lies above the worst's."""
    values = learner.online(steps.observation)
    return values.amax(-1) - values.amin(-1)
