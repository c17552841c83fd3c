# Batches are drawn by |TD error| ** exponent.
_target_: td_deep.agent.replay.choices.PrioritizedReplay
capacity: 10000
warmup: 0  # steps before the first update
exponent: 0.6
correction: 0.4  # 1 removes all of the bias
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
