# @package _global_
rule:
  temperature_lr: 0.0003
