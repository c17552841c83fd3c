# The three convolutions and the hidden layer of DQN on Atari.
_target_: td_deep.agent.networks.nature.Nature
channels: 32  # of the first convolution; the others have twice as many
width: 512
activation: relu
layer_norm: false
layer_norm_gains: true
noisy: false
sparsity: 0.0
