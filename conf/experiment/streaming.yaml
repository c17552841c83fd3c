# @package _global_
# Stream Q(lambda), with its parts removed one at a time.
defaults:
  - override /problem: cartpole
  - override /rule: stream_q
study: streaming
seeds: 12
diagnostics:
  snapshots: 12
  evaluation_episodes: 5
grid:
  whole: rule.lam=0.8
  no traces: rule.lam=0
  no LayerNorm: network.layer_norm=false
  no sparsity: network.sparsity=0
  raw observations: normalize.observations=false
  raw rewards: normalize.rewards=false
  SGD: optimizer.kappa=0 optimizer.lr=0.0001,0.001,0.01
