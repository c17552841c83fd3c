# @package _global_
# The whole grid on all five MinAtar games, for a GPU or a cluster.
defaults:
  - van_hasselt_minatar
  - _self_
seeds: 10
steps: 500000
network:
  channels: 16
replay:
  capacity: 100000
exploration:
  steps: 100000
hydra:
  sweeper:
    params:
      problem: asterix,breakout,freeway,seaquest,space_invaders
      target.period: 1000
      rule.n: 1,3,10
      network.width: 32,128
