# @package _global_
network:
  width: 256
  layer_norm: true
