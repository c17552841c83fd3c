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
  snapshots: 12
  evaluation_episodes: 5
grid:
  no cure: target=none
  smaller steps: target=none optimizer.lr=0.0001,0.0003
  target network: target=hard
  slow target network: target=hard target.period=1000
  LayerNorm: target=none network.layer_norm=true
  ensemble: target=none rule=maxmin
  resets: target=none intervention=reset intervention.period=20000
  shrink and perturb: target=none intervention=shrink_and_perturb intervention.period=20000
  ReDo: target=none intervention=redo
  projection: target=none network.layer_norm=true intervention=projection
  all three: target=hard network.layer_norm=true rule=maxmin
hydra:
  sweeper:
    params:
      updates_per_step: 1,4,32
