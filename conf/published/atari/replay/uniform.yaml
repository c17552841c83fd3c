# @package _global_
train_every: 4
replay:
  capacity: 1000000
  warmup: 20000
