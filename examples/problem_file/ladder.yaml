# Three rungs, then the top. The target policy always climbs; the behavior policy mostly slides back.
# One feature doubles from rung to rung, so linear TD diverges off-policy.
gamma: 0.9
terminal: [3]
start: [1, 0, 0, 0]
transitions:  # [state][action: climb, slide][next state]
  - [[0, 1, 0, 0], [1, 0, 0, 0]]
  - [[0, 0, 1, 0], [1, 0, 0, 0]]
  - [[0, 0, 0, 1], [1, 0, 0, 0]]
  - [[0, 0, 0, 1], [0, 0, 0, 1]]
rewards:  # [state][action]
  - [0, 0]
  - [0, 0]
  - [1, 0]
  - [0, 0]
features: [[0.25], [0.5], [1], [0]]
target_policy: [[1, 0], [1, 0], [1, 0], [1, 0]]
behavior_policy: [[0.2, 0.8], [0.2, 0.8], [0.2, 0.8], [0.2, 0.8]]
initial_weights: [1]
