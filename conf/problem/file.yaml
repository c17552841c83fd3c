# @package _global_
# Your own finite problem, from a YAML, JSON or .npz file.
problem:
  _target_: td_deep.problems.file.ProblemFile
  path: null
