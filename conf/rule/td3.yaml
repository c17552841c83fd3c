# @package _global_
# TD3: twin critics and a delayed deterministic actor, for continuous actions.
defaults:
  - override /family: deep
  - override /target: polyak
rule:
  _target_: td_deep.agent.rules.continuous.TD3
  n: 1
  members: 2
  subset: null  # the target is the lowest of so many random members, as in REDQ; null: of all
  delay: 2  # the critics' updates for each of the actor's
  noise: 0.1  # of exploration, where actions lie on [-1, 1]
  target_noise: 0.2
  target_noise_clip: 0.5
  cloning: null  # TD3+BC's alpha, such as 2.5, for offline data
  actor_width: null  # null: the critics'
  dr3: null  # the weight of the DR3 penalty
