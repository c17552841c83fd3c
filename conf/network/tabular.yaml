# One weight per state and output.
_target_: td_deep.agent.networks.linear.Tabular
