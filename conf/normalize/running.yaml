# Running statistics of the steps that a run has taken.
_target_: td_deep.agent.normalizers.running.RunningStatistics
observations: false  # each input to mean 0 and standard deviation 1
rewards: false  # divided by the standard deviation of the discounted return
clip: 10.0  # the largest size of a normalized input
