# @package _global_
optimizer:
  lr: 6.25e-5
  eps: 1.5e-4
