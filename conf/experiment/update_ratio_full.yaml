# @package _global_
# The update ratio on two tasks, with longer runs and more seeds, for a GPU.
defaults:
  - update_ratio
  - _self_
seeds: 64
steps: 50000
exploration:
  steps: 10000
hydra:
  sweeper:
    params:
      problem: cartpole,acrobot
