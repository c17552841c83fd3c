# @package _global_
# A gridworld with exact Q*, to hold a deep run against the truth.
defaults:
  - override /family: deep
  - override /rule: q_learning
problem:
  _target_: td_deep.problems.grids.Gridworld
  size: 5
  slip: 0.1
  goal_reward: 1.0
  observations: one_hot  # one_hot | coordinates | random
  features: 16
  seed: 0
  time_limit: 100
gamma: 0.9
optimizer:
  lr: 0.001
