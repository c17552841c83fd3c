# @package _global_
network:
  batch_norm: true
