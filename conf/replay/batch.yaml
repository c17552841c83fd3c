# Batch TD or batch Monte Carlo: every update is on all of a fixed set of data.
_target_: td_deep.agent.replay.choices.Offline
path: null  # a logged dataset; null generates one, as below
clip_actions: false  # hold the dataset's continuous actions to the problem's limits, as its environment did
size: 1000  # steps
episodes: null  # stop generating after these, if that is sooner
policy: behavior  # or expert
epsilon: 0.1  # the share of the expert's actions that are random
whole: true
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
