# @package _global_
# Cures for offline DQN on an expert's narrow data, each at the same two step sizes and at three strengths.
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
  CQL: rule=cql rule.alpha=0.03,1,30
  DR3: rule.dr3=0.03,1,30
  LayerNorm: network.layer_norm=true optimizer.ridge=0,0.001,0.01
  classification: rule=hl_gauss rule.sigma=0.75,1.5,3
  ensemble: rule=maxmin rule.members=2,4,8
hydra:
  sweeper:
    params:
      optimizer.lr: 0.0003,0.001
