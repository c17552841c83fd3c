_target_: largest.ByLargest
