# @package _global_
# The smallest divergence, over the discount and the target period.
defaults:
  - override /problem: w_2w
study: w_2w
dtype: float64
steps: 3200
hydra:
  sweeper:
    params:
      target: hard
      target.period: 1,10,100
      gamma: 0.1,0.2,0.3,0.4,0.45,0.55,0.6,0.7,0.8,0.9
