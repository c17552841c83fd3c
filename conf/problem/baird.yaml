# @package _global_
# Baird's counterexample: seven states, no rewards, and weights that grow without bound.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.counterexamples.Baird
steps: 2000
optimizer:
  lr: 0.01
