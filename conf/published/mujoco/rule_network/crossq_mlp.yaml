# @package _global_
network:
  width: 2048
rule:
  actor_width: 256
