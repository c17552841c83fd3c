# @package _global_
# Q-learning on CartPole without a target network, and its twin with one.
defaults:
  - override /problem: cartpole
study: twins
seeds: 16
steps: 30000
grid:
  diverging: target=none
  twin: target=hard
