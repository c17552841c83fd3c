# Tsitsiklis and Van Roy's one-parameter spiral.
_target_: td_deep.agent.networks.spiral.Spiral
theta: -7.0
epsilon: 0.05
