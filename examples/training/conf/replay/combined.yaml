_target_: pieces.Combined
capacity: 10000
warmup: 0
