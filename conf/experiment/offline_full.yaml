# @package _global_
# The offline study on four tasks, for a GPU.
defaults:
  - offline
  - _self_
seeds: 64
steps: 500000
grid:
  Acrobot: problem=acrobot
  MountainCar: problem=mountain_car
