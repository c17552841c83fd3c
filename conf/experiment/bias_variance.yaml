# @package _global_
# One episode at step size 1 leaves the first state holding its target, as no state comes twice.
defaults:
  - override /problem: boyan
study: bias_variance
seeds: 400
episodes: 1
steps: 24
diagnostics:
  log_every: 24
optimizer:
  lr: 1.0
hydra:
  sweeper:
    params:
      network: tabular
      problem.initial_slope: -2,-1.5,-1
      rule.n: 1,2,3,4,6,8,12  # no episode is longer than 12 steps, so the last is Monte Carlo
