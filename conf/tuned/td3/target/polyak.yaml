# @package _global_
target:
  every: ${rule.delay}
