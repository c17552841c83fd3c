# @package _global_
# TD against Monte Carlo, online and in batch (Sutton and Barto, Example 6.2 and Figure 6.2).
defaults:
  - override /problem: random_walk
study: random_walk
seeds: 100
error_weights: uniform
grid:
  online TD: rule=td episodes=100 steps=2000 optimizer.lr=0.05,0.1,0.15
  online MC: rule=mc rule.n=128 episodes=100 steps=2000 optimizer.lr=0.01,0.02,0.03,0.04
  # A batch update is a mean over the stored steps, so its step size is large.
  batch TD: rule=td replay=batch steps=600 optimizer.lr=2
  batch MC: rule=mc rule.n=128 replay=batch steps=200 optimizer.lr=2
hydra:
  sweeper:
    params:
      replay.size: 1200
      replay.episodes: 10,30,100
