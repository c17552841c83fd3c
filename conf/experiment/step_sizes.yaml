# @package _global_
# Constant step sizes against ones that meet the Robbins-Monro conditions.
defaults:
  - override /problem: random_walk
study: step_sizes
seeds: 32
steps: 200000
diagnostics:
  log_every: 500
grid:
  constant 0.1: optimizer.lr=0.1
  constant 0.01: optimizer.lr=0.01
  decaying: schedule=decaying optimizer.lr=0.3
  per state: schedule=per_state optimizer.lr=1
