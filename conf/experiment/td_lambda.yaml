# @package _global_
# Three forms of TD(lambda), over lambda and the step size (Sutton and Barto, Figures 12.3, 12.6 and 12.8).
defaults:
  - override /problem: random_walk_19
study: td_lambda
seeds: 100
episodes: 10
steps: 4000
error_weights: uniform
diagnostics:
  log_every: 1000
hydra:
  sweeper:
    params:
      rule: lambda_return,td_lambda,true_online
      rule.lam: 0,0.4,0.8,0.95
      optimizer.lr: 0.05,0.1,0.2,0.3,0.4,0.5,0.6,0.8,1.0
