# One convolution and one hidden layer, for pixels.
_target_: td_deep.agent.networks.conv.Conv
channels: 16
kernel: 3
width: 128
activation: relu  # or tanh, elu, gelu, silu, leaky_relu
layer_norm: false
layer_norm_gains: true  # a learned scale and shift for each unit
noisy: false  # learned noise in the weights of the dense layers
sparsity: 0.0  # the share of the first weights that are zero
