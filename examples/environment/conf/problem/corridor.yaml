# @package _global_
defaults:
  - override /network: mlp
  - override /rule: q_learning
  - override /replay: uniform
  - override /target: hard
  - override /optimizer: adam
problem:
  _target_: corridor.Corridor
  wind: 0.05
gamma: 0.9
steps: 5000
exploration:
  start: 1.0
  steps: 2000
