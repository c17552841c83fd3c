# @package _global_
network:
  layer_norm: true
