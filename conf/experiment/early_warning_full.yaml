# @package _global_
# The early warnings on three tasks and three sizes of network, for a GPU.
defaults:
  - early_warning
  - _self_
seeds: 64
steps: 50000
hydra:
  sweeper:
    params:
      problem: cartpole,acrobot,mountain_car
      network.width: 32,64,128
