# @package _global_
replay:
  capacity: 1000000
  warmup: 5000
