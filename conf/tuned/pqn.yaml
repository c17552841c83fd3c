# @package _global_
# The values that a rule brings. They beat the problem's. These are from the authors of PQN, for CartPole.
defaults:
  - _self_
  - optional pqn/network: ${network}
envs: 32
steps: 500000
optimizer:
  lr: 0.0001
  clip: 10.0
exploration:
  start: 1.0
  end: 0.2
  steps: 100000
