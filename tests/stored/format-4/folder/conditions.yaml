# format 4: each condition's resolved config, by its id
ccea687519ab9:
  variant: null
  problem:
    name: w_2w
    _target_: td_deep.problems.counterexamples.WTo2W
  network:
    name: linear
    _target_: td_deep.agent.networks.linear.Linear
  rule:
    name: td
    _target_: td_deep.agent.rules.prediction.TD
    dr3: null
    n: 1
    huber: null
  data:
    name: off_policy
    _target_: td_deep.agent.policies.behavior.OffPolicy
    importance_sampling: true
  replay:
    name: none
    _target_: td_deep.agent.replay.choices.NoReplay
    burn_in: 0
    unroll: 8
  target:
    name: none
    _target_: td_deep.agent.optimizers.targets.NoTarget
  optimizer:
    name: sgd
    _target_: td_deep.agent.optimizers.methods.SGD
    lr: 0.1
    ridge: 0.0
    weight_decay: 0.0
    clip: null
  schedule:
    name: constant
    _target_: td_deep.agent.optimizers.schedules.Constant
  normalize:
    name: running
    _target_: td_deep.agent.normalizers.running.RunningStatistics
    observations: false
    rewards: false
    clip: 10.0
  intervention:
    name: none
    _target_: td_deep.agent.interventions.base.NoIntervention
  gamma: 0.4
  steps: 40
  episodes: null
  updates: sampled
  train_every: 1
  updates_per_step: 1
  batch_size: null
  dtype: float64
  precision: float32
  divergence_factor: 10.0
  error_weights: updates
  envs: 1
  exploration:
    start: 0.1
    end: 0.1
    steps: 1
  diagnostics:
    log_every: 20
    snapshots: null
    evaluation_episodes: 3
    evaluation_cap: 1000
    metrics: []
cf074a76621d3:
  variant: null
  problem:
    name: w_2w
    _target_: td_deep.problems.counterexamples.WTo2W
  network:
    name: linear
    _target_: td_deep.agent.networks.linear.Linear
  rule:
    name: td
    _target_: td_deep.agent.rules.prediction.TD
    dr3: null
    n: 1
    huber: null
  data:
    name: off_policy
    _target_: td_deep.agent.policies.behavior.OffPolicy
    importance_sampling: true
  replay:
    name: none
    _target_: td_deep.agent.replay.choices.NoReplay
    burn_in: 0
    unroll: 8
  target:
    name: none
    _target_: td_deep.agent.optimizers.targets.NoTarget
  optimizer:
    name: sgd
    _target_: td_deep.agent.optimizers.methods.SGD
    lr: 0.1
    ridge: 0.0
    weight_decay: 0.0
    clip: null
  schedule:
    name: constant
    _target_: td_deep.agent.optimizers.schedules.Constant
  normalize:
    name: running
    _target_: td_deep.agent.normalizers.running.RunningStatistics
    observations: false
    rewards: false
    clip: 10.0
  intervention:
    name: none
    _target_: td_deep.agent.interventions.base.NoIntervention
  gamma: 0.9
  steps: 40
  episodes: null
  updates: sampled
  train_every: 1
  updates_per_step: 1
  batch_size: null
  dtype: float64
  precision: float32
  divergence_factor: 10.0
  error_weights: updates
  envs: 1
  exploration:
    start: 0.1
    end: 0.1
    steps: 1
  diagnostics:
    log_every: 20
    snapshots: null
    evaluation_episodes: 3
    evaluation_cap: 1000
    metrics: []
