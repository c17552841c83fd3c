# @package _global_
# A seeded random problem. Off-policy linear TD diverges for many of the seeds.
defaults:
  - override /network: linear
  - override /data: off_policy
problem:
  _target_: td_deep.problems.random_mdp.RandomMDP
  seed: 0
  states: 8
  actions: 3
  features: 3
  branching: 2
  skew: null
gamma: 0.9
steps: 5000
optimizer:
  lr: 0.05
