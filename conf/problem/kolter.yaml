# @package _global_
# Kolter's two states: off-policy TD can be stable and still far from the true values.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.counterexamples.Kolter
  p: 0.7
  epsilon: 0.001
updates: expected
steps: 20000
optimizer:
  lr: 0.5
