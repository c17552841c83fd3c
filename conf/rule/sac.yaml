# @package _global_
# Soft actor-critic, with a learned temperature, for continuous actions.
defaults:
  - override /family: deep
  - override /target: polyak
rule:
  _target_: td_deep.agent.rules.continuous.SAC
  n: 1
  members: 2
  subset: null  # the target is the lowest of so many random members, as in REDQ; null: of all
  delay: 1  # the critics' updates for each of the actor's
  temperature: 1.0  # at the start
  temperature_lr: 0.001  # 0 keeps it there
  entropy: null  # the policy's aim; null: minus the size of an action
  actor_width: null  # null: the critics'
  dr3: null  # the weight of the DR3 penalty
