# @package _global_
optimizer:
  lr: 0.00025
  eps: 0.0003125
