# @package _global_
# The 19-state random walk, with exits that pay -1 and 1.
problem:
  _target_: td_deep.problems.chains.RandomWalk
  states: 19
  left_reward: -1.0
  initial_value: 0.0
  jump: 1
  groups: null
gamma: 1.0
