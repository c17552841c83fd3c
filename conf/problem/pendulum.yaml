# @package _global_
# Swing a pendulum upright: Pendulum-v1, learned by SAC.
defaults:
  - override /family: deep
  - override /rule: sac
problem:
  _target_: td_deep.problems.pendulum.Pendulum
  time_limit: 200
steps: 20000
