# Double Q-learning: the online network picks the action, and the target network values it.
_target_: td_deep.agent.rules.control.QLearning
n: 1
pick_online: true
value_online: false
huber: null
dr3: null  # the weight of the DR3 penalty
