# Each step is learned from once, in order.
_target_: td_deep.experience.choices.NoReplay
