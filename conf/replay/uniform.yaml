# Batches are drawn evenly from the latest steps.
_target_: td_deep.agent.replay.choices.UniformReplay
capacity: 10000
warmup: 0  # steps before the first update
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
