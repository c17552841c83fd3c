_target_: centered.CenteredTD
rate: 0.1
