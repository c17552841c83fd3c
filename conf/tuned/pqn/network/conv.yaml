# @package _global_
# The authors' settings for MinAtar, but for a fifth of their steps.
network:
  layer_norm: true
envs: 128
steps: 2000000
replay:
  length: 32
  epochs: 2
  minibatches: 32
rule:
  lam: 0.65
  reward_scale: 1.0
optimizer:
  lr: 0.0005
exploration:
  end: 0.05
  steps: 200000
