# The problem's behavior policy acts, or its state weights choose the updates.
_target_: td_deep.agent.policies.behavior.OffPolicy
importance_sampling: true
