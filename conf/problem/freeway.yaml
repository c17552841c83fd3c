# @package _global_
# Freeway with MinAtar's rules, learned from pixels by DQN.
defaults:
  - override /family: deep
  - override /network: conv
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.freeway.Freeway
  sticky_actions: 0.1
  time_limit: 10000
steps: 50000
optimizer:
  lr: 0.0005
exploration:
  start: 1.0
  end: 0.1
  steps: 10000
diagnostics:
  evaluation_cap: 2501  # a whole episode, since one that is cut short has no return
