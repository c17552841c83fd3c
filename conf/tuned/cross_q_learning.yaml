# @package _global_
defaults:
  - optional crossq/network: ${network}
