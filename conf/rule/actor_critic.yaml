# One-step actor-critic.
_target_: td_deep.agent.rules.actor_critic.ActorCritic
actor_ratio: 1.0  # the policy's step size over the critic's
