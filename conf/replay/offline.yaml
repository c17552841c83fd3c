# Batches are drawn from data that is fixed before learning starts.
_target_: td_deep.agent.replay.choices.Offline
path: null  # a logged dataset; null generates one, as below
columns: {}  # the dataset's columns by role, such as +replay.columns.reward=pnl; the rest go by their names
held_out: 0.0  # the share of the dataset's episodes that is never learned from, and scores the values
clip_actions: false  # hold the dataset's continuous actions to the problem's limits, as its environment did
size: 10000  # steps
episodes: null  # stop generating after these, if that is sooner
policy: behavior  # or expert
epsilon: 0.1  # the share of the expert's actions that are random
whole: false
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
