# @package _global_
# Gallici et al. (2025).
envs: 128
problem:
  life_ends: true
  noops: 30
rule:
  lam: 0.65
  reward_scale: 1.0
exploration:
  end: 0.001
  steps: 1000000
