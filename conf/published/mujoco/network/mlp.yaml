# @package _global_
network:
  width: 256
