# @package _global_
# Bakker's T-maze: a sign at the start must be remembered at the junction. It needs network=gru.
defaults:
  - override /family: deep
  - override /network: gru
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.t_maze.TMaze
  length: 5
  time_limit: 100
gamma: 0.9
steps: 20000
optimizer:
  lr: 0.001
exploration:
  start: 1.0
  end: 0.1
  steps: 10000
diagnostics:
  evaluation_episodes: 20
