# Hidden layers keep the norms that their weights began with.
_target_: td_deep.agent.interventions.projection.Projection
period: 1
