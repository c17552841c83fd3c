# One convolution and one hidden layer, for pixels.
_target_: td_deep.networks.conv.Conv
channels: 16
kernel: 3
width: 128
layer_norm: false
