# @package _global_
# Drive an underpowered car out of a valley: MountainCar-v0, learned by DQN.
defaults:
  - override /family: deep
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.mountain_car.MountainCar
  time_limit: 200
steps: 200000
optimizer:
  lr: 0.001
exploration:
  start: 1.0
  end: 0.05
  steps: 40000
