# @package _global_
# Balance a pole on a cart: CartPole-v1, learned by DQN.
defaults:
  - override /family: deep
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.cartpole.CartPole
  time_limit: 500
steps: 50000
optimizer:
  lr: 0.001
exploration:
  start: 1.0
  end: 0.05
  steps: 10000
