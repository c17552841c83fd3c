# @package _global_
# Q-learning from random orders, recorded correctly and with two mistakes.
defaults:
  - override /problem: execution
study: execution
problem:
  cutoff: 3
  price_noise: 0.02  # more would mix in the bias of taking a maximum over noisy values
seeds: 8
steps: 150000
exploration:
  start: 1.0
  end: 1.0
grid:
  correct: problem.cutoff_ends=false
  # One-hot features make a table that cannot see the recorder's clock.
  cutoff as ending: problem.cutoff_ends=true problem.observations=one_hot network=linear
  costs left out: problem.fee=0 problem.impact=0 problem.penalty=0
hydra:
  sweeper:
    params:
      rule: q_learning
      optimizer.lr: 0.5
      schedule: decaying
      schedule.power: 1.0
      schedule.scale: 5000
