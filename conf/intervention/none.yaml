# Only updates change the weights.
_target_: td_deep.agent.interventions.base.NoIntervention
