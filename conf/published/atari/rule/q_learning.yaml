# @package _global_
rule:
  huber: 1.0
