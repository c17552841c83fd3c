# @package _global_
# How often the verdicts are wrong: each run at its default horizon, followed up, and 30 times as long.
# The verdicts' constants were chosen on problem seeds from 1000, so these problems are held out.
defaults:
  - override /problem: random_mdp
study: calibration
keep_gb: 0
diagnostics:
  snapshots: 0
grid:
  linear: target=none,hard follow_up=32
  linear, long: target=none,hard steps=150000
  traces: rule=td_lambda rule.lam=0.3,0.8 optimizer.lr=0.02 follow_up=32
  traces, long: rule=td_lambda rule.lam=0.3,0.8 optimizer.lr=0.02 steps=150000
  emphatic: rule=emphatic optimizer.lr=0.001,0.01 follow_up=32
  emphatic, long: rule=emphatic optimizer.lr=0.001,0.01 steps=150000
  Adam: optimizer=adam optimizer.lr=0.01,0.1 follow_up=32
  Adam, long: optimizer=adam optimizer.lr=0.01,0.1 steps=150000
  Q-learning: rule=q_learning target=none,hard follow_up=32
  Q-learning, long: rule=q_learning target=none,hard steps=150000
  offline: rule=td,q_learning replay=offline replay.size=200 batch_size=8 follow_up=32
  offline, long: rule=td,q_learning replay=offline replay.size=200 batch_size=8 steps=150000
  neural: network=mlp rule=td,q_learning optimizer.lr=0.01 follow_up=32
  neural, long: network=mlp rule=td,q_learning optimizer.lr=0.01 steps=150000
  neural offline: network=mlp rule=td,q_learning optimizer=adam optimizer.lr=0.01 replay=offline replay.size=30 batch_size=8 follow_up=32
  neural offline, long: network=mlp rule=td,q_learning optimizer=adam optimizer.lr=0.01 replay=offline replay.size=30 batch_size=8 steps=150000
hydra:
  sweeper:
    params:
      problem.seed: range(100,180)
      gamma: 0.8,0.9,0.99
      network.width: 16
      network.depth: 1
