# Every environment takes `length` steps. Those are learned from in shuffled minibatches, and then dropped.
_target_: td_deep.experience.choices.Rollout
length: 64
epochs: 4
minibatches: 16  # in each epoch
