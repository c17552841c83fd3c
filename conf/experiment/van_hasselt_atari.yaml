# @package _global_
# The four bootstrap targets on one Atari game, with a small network and for a few minutes.
defaults:
  - override /problem: atari
  - override /replay: prioritized
study: van_hasselt
seeds: 3
steps: 8000
network:
  channels: 8
  width: 64
replay:
  warmup: 1000
  exponent: 1
  correction: 0
optimizer:
  lr: 0.0001
diagnostics:
  snapshots: 1
  evaluation_cap: 1000
grid:
  Q-learning: rule=q_learning target=none
  target Q: rule=q_learning
  inverse double Q: rule=inverse_double_q
  double Q: rule=double_q
hydra:
  sweeper:
    params:
      target.period: 250
      rule.huber: null
