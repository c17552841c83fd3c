# @package _global_
defaults:
  - continuous
