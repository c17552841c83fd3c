# @package _global_
# DQN with CleanRL's settings, to hold against its published returns.
defaults:
  - override /problem: cartpole
study: cleanrl
seeds: 10
steps: 500000
train_every: 10
batch_size: 128
optimizer:
  lr: 0.00025
exploration:
  start: 1.0
  end: 0.05
  steps: 250000
hydra:
  sweeper:
    params:
      problem: cartpole,acrobot,mountain_car
      network.layers: "[120,84]"
      replay.warmup: 10000
      target.period: 50  # updates, which is 500 steps
