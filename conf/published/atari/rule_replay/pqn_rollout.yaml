# @package _global_
replay:
  length: 32
  epochs: 2
  minibatches: 32
