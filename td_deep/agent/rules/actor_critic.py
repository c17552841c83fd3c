"""One-step actor-critic."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.rules.base import Rule, Setup, Update
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.returns import backup
from td_deep.core.records import Batch
from td_deep.core.settings import NonNegative, PerRun


@dataclass(frozen=True)
class ActorCritic(Rule):
    """direction = δ (∇v + actor_ratio ∇ log π) (Sutton and Barto, §13.5, without the factor γᵗ).

    Output 0 is the value; the others are action preferences.
    """

    actor_ratio: PerRun[NonNegative] = 1.0

    control = True

    def outputs(self, actions: int) -> int:
        return 1 + actions

    def values(self, outputs: Tensor) -> Tensor:
        return outputs[..., :1]

    def policy(self, outputs: Tensor, epsilon: Tensor | float) -> Tensor:
        return outputs[..., 1:].softmax(-1)

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step = batch.first

        def value_and_log_policy(outputs: Tensor) -> Tensor:
            return torch.stack([outputs[:, 0], take(outputs[:, 1:].log_softmax(-1), step.action)])

        (value, _), gradient = learner.differentiate(step.observation, value_and_log_policy)
        error = backup(step, learner.target(step.next_observation)[..., 0]) - value
        return Update(gradient(torch.stack([error, self.actor_ratio * error]) * step.weight), error)

    def check(self, setup: Setup) -> None:
        own_steps = not (setup.replayed or setup.expected or setup.off_policy)
        setup.require(
            own_steps,
            "the policy gradient needs the current policy's own steps: no replay, and data=on_policy",
        )
