# @package _global_
optimizer:
  beta1: 0.5
