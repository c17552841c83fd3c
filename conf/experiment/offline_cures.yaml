# @package _global_
# Cures for offline DQN on an expert's narrow data, each at the same four step sizes.
defaults:
  - override /problem: cartpole
  - override /replay: offline
study: offline_cures
seeds: 9
steps: 40000
replay:
  policy: expert
  epsilon: 0.1
diagnostics:
  snapshots: 4
  evaluation_episodes: 5
grid:
  no cure: ""
  CQL: rule=cql
  DR3: rule.dr3=0.03
  LayerNorm: network.layer_norm=true
  classification: rule=hl_gauss
  ensemble: rule=maxmin rule.members=4
hydra:
  sweeper:
    params:
      optimizer.lr: 0.0001,0.0003,0.001,0.003
