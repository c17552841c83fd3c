# @package _global_
# Boyan's chain: 13 states whose true values four features fit exactly.
defaults:
  - override /network: linear
problem:
  _target_: td_deep.problems.chains.Boyan
  initial_slope: 0.0
gamma: 1.0
steps: 5000
optimizer:
  lr: 0.05
