# The target network picks the action, and the online network values it.
_target_: td_deep.agent.rules.control.QLearning
n: 1
pick_online: false
value_online: true
huber: null
dr3: null  # the weight of the DR3 penalty
