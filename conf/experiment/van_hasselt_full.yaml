# @package _global_
# Bootstrap target x n x network size x prioritization on four tasks, for a GPU.
defaults:
  - van_hasselt
  - _self_
seeds: 30
steps: 50000
hydra:
  sweeper:
    params:
      problem: cartpole,acrobot,mountain_car,breakout
      network.width: 32,64,128,256
      replay.exponent: 0,0.5,1,2
      replay.correction: 0,0.4
