# @package _global_
# Any Gymnasium environment with discrete actions, stepped on the host.
defaults:
  - override /network: mlp
  - override /rule: q_learning
  - override /replay: uniform
  - override /target: hard
  - override /optimizer: adam
problem:
  _target_: td_deep.problems.hosted.Gymnasium
  id: null
  arguments: {}     # for gymnasium.make, such as +problem.arguments.is_slippery=false
  time_limit: null  # replaces the registered one
  max_reward: null  # null: the largest |reward| seen so far sets the bound on values
steps: 50000
exploration:
  start: 1.0
  end: 0.05
  steps: 10000
