# @package _global_
# TD with states and successors in one pass, for BatchNorm in place of a target network.
defaults:
  - override /target: none
rule:
  _target_: td_deep.agent.rules.cross.CrossTD
  n: 1
  dr3: null  # the weight of the DR3 penalty
