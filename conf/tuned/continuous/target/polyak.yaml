# @package _global_
target:
  tau: 0.005
