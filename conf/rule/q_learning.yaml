# Q-learning: the target network, if there is one, picks the action and values it.
_target_: td_deep.agent.rules.control.QLearning
n: 1
pick_online: false
value_online: false
huber: null
dr3: null  # the weight of the DR3 penalty
