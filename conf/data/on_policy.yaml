# The policy that is learned acts.
_target_: td_deep.agent.policies.behavior.OnPolicy
