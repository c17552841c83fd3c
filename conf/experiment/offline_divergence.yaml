# @package _global_
# DQN on an expert's CartPole data, and its twin whose expert acts at random half of the time.
defaults:
  - override /problem: cartpole
  - override /replay: offline
study: twins
seeds: 16
steps: 20000
replay:
  policy: expert
grid:
  diverging: replay.epsilon=0.1
  twin: replay.epsilon=0.5
