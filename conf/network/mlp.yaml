# A multilayer perceptron.
_target_: td_deep.agent.networks.mlp.MLP
width: 64
depth: 2
layers: null  # such as [120,84]; replaces width and depth
activation: relu  # or tanh, elu, gelu, silu, leaky_relu
layer_norm: false
layer_norm_gains: true  # a learned scale and shift for each unit
noisy: false  # learned noise in the weights of the dense layers
sparsity: 0.0  # the share of the first weights that are zero
batch_norm: false
spectral_norm: false  # of the hidden layers
dropout: 0.0
