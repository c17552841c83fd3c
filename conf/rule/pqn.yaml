# @package _global_
# PQN: Q(lambda) on the rollouts of parallel environments, with no replay and no target network.
defaults:
  - override /family: deep
  - override /replay: rollout
  - override /target: none
  - override /schedule: linear
rule:
  _target_: td_deep.agent.rules.pqn.PQN
  lam: 0.95
  reward_scale: 0.1
  dr3: null  # the weight of the DR3 penalty
