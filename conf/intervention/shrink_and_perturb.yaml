# Every so many updates, the weights move part of the way to fresh ones.
_target_: td_deep.agent.interventions.resets.ShrinkAndPerturb
period: 10000
keep: 0.8
