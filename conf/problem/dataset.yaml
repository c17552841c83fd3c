# @package _global_
# No simulator: only the logged data in replay.path.
defaults:
  - override /network: mlp
  - override /replay: offline
  - override /optimizer: adam
problem:
  _target_: td_deep.problems.recorded.DatasetOnly
  standardize: true  # inputs get mean 0 and variance 1 over the data
