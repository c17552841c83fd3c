# A multilayer perceptron.
_target_: td_deep.networks.mlp.MLP
width: 64
depth: 2
layers: null  # such as [120,84]; replaces width and depth
activation: relu  # or tanh, elu, gelu, silu
layer_norm: false
batch_norm: false
spectral_norm: false  # of the hidden layers
dropout: 0.0
