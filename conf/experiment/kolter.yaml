# @package _global_
# The error at the TD fixed point, as the state weights leave the on-policy ones.
defaults:
  - override /problem: kolter
study: kolter
dtype: float64
steps: 300000
optimizer:
  lr: 1.0
hydra:
  sweeper:
    params:
      problem.p: 0.4,0.45,0.5,0.55,0.6,0.64,0.67,0.69,0.7,0.705,0.708,0.71,0.713,0.72,0.74,0.77,0.8
