# @package _global_
# A mix of settings, some of which diverge, with the diagnostics taken often.
defaults:
  - override /problem: cartpole
study: early_warning
seeds: 16
steps: 20000
diagnostics:
  snapshots: 10
grid:
  - target.period=1,3,10,100 optimizer.lr=0.0003,0.001
  - replay=offline replay.policy=expert replay.epsilon=0.2,0.3,0.5,1 target.period=100,300
