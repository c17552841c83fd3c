# @package _global_
rule:
  low: -10.0
  high: 10.0
