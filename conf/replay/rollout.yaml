# Every environment takes `length` steps. Those are learned from in shuffled minibatches, and then dropped.
_target_: td_deep.agent.replay.choices.Rollout
length: 64
epochs: 4
minibatches: 16  # in each epoch
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
