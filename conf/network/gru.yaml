# A recurrent network, which remembers within an episode. See also replay.burn_in and replay.unroll.
_target_: td_deep.agent.networks.gru.GRU
width: 32
layer_norm: false
