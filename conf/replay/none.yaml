# Each step is learned from once, in order.
_target_: td_deep.agent.replay.choices.NoReplay
burn_in: 0  # for a recurrent network: earlier steps that only bring its stored state up to date
unroll: 8  # and after those, earlier steps that the gradient is taken through
