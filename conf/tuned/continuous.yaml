# @package _global_
# What td3, sac and crossq share. Their policies explore by themselves.
defaults:
  - optional continuous/replay: ${replay}
  - optional continuous/target: ${target}
batch_size: 128
exploration:
  start: 0.0
  end: 0.0
  steps: 1
