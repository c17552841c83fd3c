# The policy that is learned acts.
_target_: td_deep.policies.behavior.OnPolicy
