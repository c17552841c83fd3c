# @package _global_
# Stream Q(lambda): deep Q-learning from one step at a time, with no replay and no target network.
defaults:
  - override /family: deep
  - override /replay: none
  - override /target: none
  - override /optimizer: obgd
rule:
  _target_: td_deep.agent.rules.q_lambda.QLambda
  lam: 0.8
