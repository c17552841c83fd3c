# @package _global_
# Baird's counterexample and its remedies, with linear features and with a network.
defaults:
  - override /problem: baird
study: baird
updates: expected
dtype: float64
steps: 10000
follow_up: 16
diagnostics:
  log_every: 50
grid:
  TD: rule=td
  target period 10: target=hard target.period=10
  target period 100: target=hard target.period=100
  TDC: rule=tdc optimizer.lr=0.005 rule.secondary_ratio=10
  emphatic: rule=emphatic optimizer.lr=0.001
seeds: 16
hydra:
  sweeper:
    params:
      network: linear,mlp
      network.width: 32
      network.depth: 1
