# @package _global_
network:
  activation: leaky_relu
  layer_norm: true
  layer_norm_gains: false
  sparsity: 0.9
  width: 32
