# @package _global_
defaults:
  - continuous
  - optional td3/target: ${target}
