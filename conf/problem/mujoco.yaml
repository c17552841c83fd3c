# @package _global_
# One of Gymnasium's MuJoCo tasks, learned by SAC. It needs the extra `mujoco`.
defaults:
  - override /family: deep
  - override /rule: sac
problem:
  _target_: td_deep.problems.mujoco.MuJoCo
  id: HalfCheetah-v5
  arguments: {}     # for gymnasium.make
  time_limit: null  # replaces the registered one
  max_reward: null  # null: the largest |reward| seen so far sets the bound on values
  value_bound: null
