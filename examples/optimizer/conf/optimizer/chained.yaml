_target_: chained.ClippedAfter
lr: 0.0001
momentum: 0.9
most: 100
