# Fresh networks and optimizers every so many updates. Replay is kept.
_target_: td_deep.agent.interventions.resets.Reset
period: 10000
layers: null  # only the last so many
