# @package _global_
optimizer:
  lr: 1.0
