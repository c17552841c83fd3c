# Semi-gradient n-step TD.
_target_: td_deep.rules.prediction.TD
n: 1
huber: null
