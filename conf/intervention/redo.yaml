# ReDo: every so many updates, dormant units are drawn anew.
_target_: td_deep.agent.interventions.redo.ReDo
period: 1000
threshold: 0.1  # of the layer's mean activity
