# @package _global_
# Cliff walking: the shortest path runs along a costly edge.
defaults:
  - override /rule: q_learning
problem:
  _target_: td_deep.problems.grids.Cliff
gamma: 1.0
steps: 15000
optimizer:
  lr: 0.5
