# @package _global_
# n-step TD over n and the step size (Sutton and Barto, Figure 7.2).
defaults:
  - override /problem: random_walk_19
study: n_step
seeds: 100
episodes: 10
steps: 4000
error_weights: uniform
diagnostics:
  log_every: 1000
hydra:
  sweeper:
    params:
      rule.n: 1,2,4,8,16,32,64,128,256,512
      optimizer.lr: 0.02,0.05,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,1.0
