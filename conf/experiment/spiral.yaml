# @package _global_
# On-policy divergence with a nonlinear approximator, and its cure by longer returns.
defaults:
  - override /problem: spiral
study: spiral
dtype: float64
follow_up: 64
grid:
  - rule.n=1 steps=4000 diagnostics.log_every=1
  - rule.n=3 steps=200000 diagnostics.log_every=100
