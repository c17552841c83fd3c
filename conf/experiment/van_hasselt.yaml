# @package _global_
# Bootstrap target x n x network size x prioritization, at a laptop's size.
defaults:
  - override /problem: cartpole
  - override /replay: prioritized
study: van_hasselt
seeds: 6
steps: 20000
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
      rule.n: 1,3,10
      network.width: 32,96
      replay.exponent: 0,1
      replay.correction: 0
