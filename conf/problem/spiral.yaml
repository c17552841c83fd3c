# @package _global_
# A nonlinear approximator that diverges on-policy.
defaults:
  - override /network: spiral
problem:
  _target_: td_deep.problems.counterexamples.Spiral
updates: expected
gamma: 0.9
steps: 5000
optimizer:
  lr: 0.0001
