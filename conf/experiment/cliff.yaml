# @package _global_
# Sarsa against Q-learning on the cliff (Sutton and Barto, Example 6.6).
defaults:
  - override /problem: cliff
study: cliff
seeds: 100
episodes: 500
steps: 40000
hydra:
  sweeper:
    params:
      rule: sarsa,q_learning
