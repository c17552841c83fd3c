# @package _global_
# Swing up a double pendulum: Acrobot-v1, learned by DQN.
defaults:
  - override /family: deep
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.acrobot.Acrobot
  time_limit: 500
steps: 100000
optimizer:
  lr: 0.0005
exploration:
  start: 1.0
  end: 0.05
  steps: 20000
