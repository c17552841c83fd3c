# @package _global_
optimizer:
  lr: 0.00025
  eps: 1.0e-8
