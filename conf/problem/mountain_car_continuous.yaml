# @package _global_
# MountainCar with a continuous throttle: MountainCarContinuous-v0, learned by SAC.
defaults:
  - override /family: deep
  - override /rule: sac
problem:
  _target_: td_deep.problems.mountain_car.ContinuousMountainCar
  time_limit: 999
steps: 50000
