# Munchausen DQN: soft Q-learning, with the log of its own policy added to the reward.
_target_: td_deep.agent.rules.regularized.Munchausen
n: 1
alpha: 0.9
tau: 0.03  # the temperature
floor: -1.0  # of tau * log policy
huber: null
dr3: null  # the weight of the DR3 penalty
