# Later entries win, so a problem brings its own defaults, and an experiment its own on top of those.
defaults:
  - _self_
  - network: tabular
  - data: on_policy
  - replay: none
  - target: none
  - optimizer: sgd
  - schedule: constant
  - normalize: running
  - intervention: none
  - family: none
  - rule: td
  - problem: random_walk
  - optional tuned: ${rule}
  - optional published: ${problem}
  - experiment: null
  - override hydra/sweeper: cohorts
  - override hydra/help: td_deep
  - override hydra/job_logging: disabled

gamma: 0.99
steps: 10000            # of the environment; with expected updates or offline data, updates
envs: 1                 # environments per run; `steps` counts the steps of all of them
episodes: null          # stop after these, if that is sooner, and log each one
updates: sampled        # or expected: one step is one exact sweep
train_every: 1
updates_per_step: 1
batch_size: 32          # with replay; without it, an update is on the steps since the last one
next_action: rule       # whose action a control rule bootstraps from; or data, the one taken next
exploration:            # epsilon of control rules, linear in steps
  start: 0.1
  end: 0.1
  steps: 1
seed: 0                 # the first
seeds: 1                # how many
dtype: float32          # or float64
precision: float32      # or tf32: faster matrix products on a GPU, with fewer digits
divergence_factor: 10   # times the bound
error_weights: updates  # or uniform

diagnostics:
  log_every: null       # steps; null logs 100 points
  snapshots: null       # how often evaluation and the network's diagnostics run; null is 1 to 20 times
  evaluation_episodes: 3
  evaluation_cap: 1000  # steps in one of them
  metrics: []           # functions of your own to log, such as [mine.action_gap]

follow_up: 1            # undecided runs go on, up to this many times `steps`
out: null               # null is outputs/NAME, after the experiment or the problem
reuse: same             # finished runs that this code would repeat; or any, whatever code made them
keep_gb: 1              # of runs' final states in a folder, to go on from
device: auto            # or cpu, cuda, cuda:N
route: auto             # or native, compiled, eager
memory_gb: null         # per pack; null is 4 on a CPU, or what large runs need of 80% of it, and 60% of a GPU
pack_size: null         # the most runs in a pack, which is one task of a launcher
checkpoint_seconds: 30
dry_run: false
quiet: false
verbose: false          # also say how the runs are batched, and when each batch is done
debug: false            # let an exception through, instead of recording its runs as failed
metric: peak_ratio      # what a job returns to another sweeper, such as Optuna's

grid: null              # a list or mapping of overrides, for a grid that is not one product
study: null             # the module that checks a claim and draws a figure
vars: {}                # your own values, for interpolation
job: null               # set by the sweeper, for a launcher's task

hydra:
  mode: MULTIRUN        # one condition is a grid of one, so -m is optional
  output_subdir: null
  hydra_logging:
    root:
      level: WARNING
  job:
    name: td-deep
