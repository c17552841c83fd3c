# @package _global_
# Bootstrap target x n x prioritization on a MinAtar game, at a laptop's size.
defaults:
  - override /problem: breakout
  - override /replay: prioritized
study: van_hasselt
seeds: 4
steps: 12000
network:
  channels: 8
  width: 32
diagnostics:
  snapshots: 2
grid:
  Q-learning: rule=q_learning target=none
  target Q: rule=q_learning
  inverse double Q: rule=inverse_double_q
  double Q: rule=double_q
hydra:
  sweeper:
    params:
      target.period: 250
      rule.n: 1,3
      replay.exponent: 0,1
      replay.correction: 0
