# @package _global_
# Asterix with MinAtar's rules, learned from pixels by DQN.
defaults:
  - override /family: deep
  - override /network: conv
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.asterix.Asterix
  sticky_actions: 0.1
  time_limit: 10000
  ramping: true
steps: 50000
optimizer:
  lr: 0.0005
exploration:
  start: 1.0
  end: 0.1
  steps: 10000
