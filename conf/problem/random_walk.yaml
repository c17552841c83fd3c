# @package _global_
# The five-state random walk.
problem:
  _target_: td_deep.problems.chains.RandomWalk
  states: 5
  left_reward: 0.0
  initial_value: 0.5
  jump: 1
  groups: null
gamma: 1.0
steps: 1000
