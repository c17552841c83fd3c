# @package _global_
# Two states that diverge when updated equally often, and not on-policy.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.counterexamples.TsitsiklisVanRoy
  ending: 0.1
  first_weight: 0.5
steps: 2000
optimizer:
  lr: 0.02
