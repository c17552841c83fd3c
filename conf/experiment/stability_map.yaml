# @package _global_
# Two slices through the settings, each with its predicted boundary.
defaults:
  - override /problem: tsitsiklis_van_roy
study: stability_map
updates: expected
dtype: float64
follow_up: 32
steps: 102400  # near the boundary, the values swing slowly, and a trend takes this long to show
grid:
  weighting: optimizer.lr=0.1 gamma=range(0.51,1,0.04) problem.first_weight=range(0.06,1,0.08)
  target: >-
    problem=baird target=hard target.period=1,2,4,8,16,32,64,128,256,512
    optimizer.lr=0.0025,0.005,0.01,0.02,0.04,0.08,0.16,0.32,0.64,1.28,2.56
