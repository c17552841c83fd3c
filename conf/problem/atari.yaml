# @package _global_
# An Atari game, learned from pixels by DQN. It needs the extra `atari`.
defaults:
  - override /family: deep
  - override /network: nature
  - override /rule: q_learning
  - override /data: off_policy
problem:
  _target_: td_deep.problems.atari.Atari
  game: pong
  sticky_actions: 0.25  # at each frame
  noops: 0  # a game begins with up to so many idle frames
  life_ends: false  # for learning, a lost life is an ending
  clip_rewards: true  # for learning; scores are raw
  time_limit: 27000
diagnostics:
  evaluation_episodes: 1
  evaluation_cap: 4500  # five minutes of play
