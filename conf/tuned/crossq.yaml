# @package _global_
defaults:
  - continuous
  - optional crossq/network: ${network}
  - optional crossq/optimizer: ${optimizer}
