# @package _global_
# A cue at an unpredictable time, then a reward that is sometimes withheld.
problem:
  _target_: td_deep.problems.chains.Conditioning
  delay: 5
  omission: 0.1
  cue_probability: 0.1
gamma: 0.9
steps: 5000
