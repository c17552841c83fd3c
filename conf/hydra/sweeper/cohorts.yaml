_target_: hydra_plugins.td_deep_sweeper.CohortSweeper
params: null
