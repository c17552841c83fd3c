# @package _global_
# Q-learning with 1 to 32 updates for each step, with and without cures.
defaults:
  - override /problem: cartpole
study: update_ratio
seeds: 8
steps: 5000
exploration:
  steps: 2500
diagnostics:
  snapshots: 4
  evaluation_episodes: 5
grid:
  no cure: target=none
  target network: target=hard
  LayerNorm: target=none network.layer_norm=true
  ensemble: target=none rule=maxmin
  all three: target=hard network.layer_norm=true rule=maxmin
hydra:
  sweeper:
    params:
      updates_per_step: 1,2,4,8,16,32
