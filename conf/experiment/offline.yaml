# @package _global_
# Offline DQN on an expert's data, as the expert explores less and less.
defaults:
  - override /problem: cartpole
  - override /replay: offline
study: offline
seeds: 12
steps: 200000  # the broadest data takes this long to show what it does
diagnostics:
  snapshots: 4
replay:
  policy: expert
grid:
  CartPole: problem=cartpole
  gridworld: problem=gridworld problem.observations=coordinates
hydra:
  sweeper:
    params:
      replay.epsilon: 0.1,0.3,0.5,1
