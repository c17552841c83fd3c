# @package _global_
# Where TD and Monte Carlo settle with ten groups of states (Sutton and Barto, Figures 9.1 and 9.2).
defaults:
  - override /problem: random_walk_1000
study: state_aggregation
seeds: 8
steps: 1500000
grid:
  - rule=td optimizer.lr=0.15
  - rule=mc optimizer.lr=0.01
hydra:
  sweeper:
    params:
      schedule: decaying
      schedule.power: 1.0
      schedule.scale: 5000
