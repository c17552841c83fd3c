# @package _global_
# A benchmark's published settings, which beat a rule's own. These are Dopamine's, for a fifth of its steps.
defaults:
  - _self_
  - optional atari/replay: ${replay}
  - optional atari/target: ${target}
  - optional atari/optimizer: ${optimizer}
  - optional atari/rule: ${rule}
  - optional atari/rule_optimizer: ${rule}_${optimizer}
  - optional atari/rule_replay: ${rule}_${replay}
  - optional atari/rule_network: ${rule}_${network}
steps: 10000000
exploration:
  start: 1.0
  end: 0.01
  steps: 250000
