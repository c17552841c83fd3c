# @package _global_
# The settings of Haarnoja et al. (2018), of the code of Fujimoto et al., and of Bhatt et al. (2024).
defaults:
  - _self_
  - optional mujoco/network: ${network}
  - optional mujoco/replay: ${replay}
  - optional mujoco/rule: ${rule}
  - optional mujoco/rule_replay: ${rule}_${replay}
  - optional mujoco/rule_network: ${rule}_${network}
steps: 1000000
batch_size: 256
optimizer:
  lr: 0.0003
