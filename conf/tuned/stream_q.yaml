# @package _global_
# The settings of Elsayed et al. (2024) for CartPole, but for a fifth of their steps.
defaults:
  - _self_
  - optional stream_q/network: ${network}
  - optional stream_q/optimizer: ${optimizer}
steps: 100000
normalize:
  observations: true
  rewards: true
exploration:
  start: 1.0
  end: 0.01
  steps: 5000
