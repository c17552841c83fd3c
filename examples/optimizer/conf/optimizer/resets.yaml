_target_: resets.Resetting
lr: 0.001
period: 10000
keep: 0.0
