# @package _global_
replay:
  warmup: 25000
