# @package _global_
# No simulator: only the logged data in replay.path.
defaults:
  - override /network: mlp
  - override /replay: offline
  - override /optimizer: adam
problem:
  _target_: td_deep.problems.recorded.DatasetOnly
  standardize: true  # scale inputs to the data, and center them unless network=linear
  action_range: null  # [low, high] of continuous actions; null is the data's own
