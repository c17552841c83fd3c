# @package _global_
# Off-policy TD(0) against emphatic TD(0), on 50 draws of the features.
defaults:
  - override /problem: collision
study: collision
seed: ${problem.seed}
steps: 20000
grid:
  sampled: updates=sampled optimizer.lr=0.002
  expected: updates=expected optimizer.lr=0.05
hydra:
  sweeper:
    params:
      rule: td,emphatic
      problem.seed: range(50)
