# @package _global_
# A network, replay, a target network and Adam, as in DQN.
defaults:
  - override /network: mlp
  - override /replay: uniform
  - override /target: hard
  - override /optimizer: adam
