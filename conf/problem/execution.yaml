# @package _global_
# Order execution: sell an inventory before a deadline, net of fees, impact and risk.
problem:
  _target_: td_deep.problems.execution.Execution
  inventory: 10
  deadline: 10
  max_order: 4
  price: 1.0
  fee: 0.05
  impact: 0.05
  penalty: 0.005
  price_noise: 0.1
  cutoff: null
  cutoff_ends: false
  observations: polynomial  # polynomial | one_hot
gamma: 1.0
steps: 50000
optimizer:
  lr: 0.2
exploration:
  start: 1.0
  end: 0.1
  steps: 40000
