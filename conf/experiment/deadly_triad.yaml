# @package _global_
# Each leg of the triad on and off, with and without a target network.
defaults:
  - override /problem: tsitsiklis_van_roy
  - override /replay: uniform
study: deadly_triad
seeds: 32
steps: 2000
hydra:
  sweeper:
    params:
      network: tabular,linear,mlp
      network.width: 32
      network.depth: 1
      rule: td,mc
      data: off_policy,on_policy
      target: none,hard
