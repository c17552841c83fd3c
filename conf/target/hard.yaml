# Copy the weights to a target network every so many updates.
_target_: td_deep.agent.optimizers.targets.Hard
period: 100
