# @package _global_
# The 1,000-state random walk, with its states aggregated into ten groups.
defaults:
  - override /network: linear
problem:
  _target_: td_deep.problems.chains.RandomWalk
  states: 1000
  left_reward: -1.0
  initial_value: 0.0
  jump: 100
  groups: 10
gamma: 1.0
steps: 50000
optimizer:
  lr: 0.03
