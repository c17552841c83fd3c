# @package _global_
# The smallest divergence: one transition, from a value of w to a value of 2w.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.counterexamples.WTo2W
gamma: 0.9
steps: 200
