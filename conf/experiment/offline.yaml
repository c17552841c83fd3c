# @package _global_
# Offline DQN on an expert's data, as the expert explores less and less.
defaults:
  - override /problem: cartpole
  - override /replay: offline
study: offline
seeds: 12
steps: 20000
error_weights: uniform
replay:
  policy: expert
grid:
  CartPole: problem=cartpole
  gridworld: problem=gridworld problem.observations=coordinates
hydra:
  sweeper:
    params:
      replay.epsilon: 0,0.05,0.1,0.2,0.3,0.5,1
