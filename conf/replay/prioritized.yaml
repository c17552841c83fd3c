# Batches are drawn by |TD error| ** exponent.
_target_: td_deep.experience.choices.PrioritizedReplay
capacity: 10000
warmup: 0  # steps before the first update
exponent: 0.6
correction: 0.4  # 1 removes all of the bias
