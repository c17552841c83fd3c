# @package _global_
# The TD error through a trial, as a cue comes to predict a reward.
defaults:
  - override /problem: conditioning
study: td_error_signal
problem:
  cue_probability: 0.02
gamma: 0.95
seeds: 32
steps: 12000
