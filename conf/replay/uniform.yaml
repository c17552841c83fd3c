# Batches are drawn evenly from the latest steps.
_target_: td_deep.experience.choices.UniformReplay
capacity: 10000
warmup: 0  # steps before the first update
