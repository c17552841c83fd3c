# @package _global_
target:
  period: 2000
