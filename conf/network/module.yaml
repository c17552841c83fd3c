# Your own nn.Module.
_target_: td_deep.agent.networks.custom.Custom
module: null  # such as my_networks.Residual
arguments: {}
