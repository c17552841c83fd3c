# @package _global_
# The paper's factors and its 20 million frames, on five games, for a cluster. Each run is one task.
defaults:
  - van_hasselt_atari
  - _self_
steps: 5000000
pack_size: 1
network:
  channels: 32
replay:
  warmup: 20000
diagnostics:
  snapshots: 20
  evaluation_cap: 4500
hydra:
  sweeper:
    params:
      problem.game: battle_zone,double_dunk,name_this_game,phoenix,qbert
      target.period: 625
      rule.n: 1,3,10
      network.width: 128,512
      replay.exponent: 0,1
