_target_: differential.DifferentialTD
eta: 0.1
mixing: 100
