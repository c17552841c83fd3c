# @package _global_
# The Collision task: off-policy prediction with random binary features.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.chains.Collision
  seed: 0
gamma: 0.9
optimizer:
  lr: 0.01
