# A weighted sum of the problem's features, with no bias.
_target_: td_deep.agent.networks.linear.Linear
