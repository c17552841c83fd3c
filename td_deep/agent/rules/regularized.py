"""Q-learning with a regularizer on its policy or on its values."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Le
from torch import Tensor

from td_deep.agent.rules.base import Scope, Update
from td_deep.agent.rules.control import QLearning
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.returns import n_step_return
from td_deep.agent.rules.semi_gradient import SemiGradient
from td_deep.core.records import Batch
from td_deep.core.settings import Fraction, NonNegative, PerRun, Positive


@dataclass(frozen=True)
class CQL(QLearning):
    """direction = (G − Q) ∇Q − α ∇(log Σₐ exp Q(s, ·) − Q), with Q-learning's G (Kumar et al. 2020)."""

    alpha: PerRun[NonNegative] = 1.0

    def largest_bonus(self, scope: Scope) -> float:
        """The penalty raises the best action by at most α, and by no more than the log of its odds needs."""
        return scope.horizon * min(self.alpha, math.log(scope.actions))

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        values, gradient = learner.differentiate(step.observation, lambda outputs: outputs)
        error = self.target(learner, batch) - take(values, step.action)
        taken = torch.arange(values.shape[-1], device=values.device) == step.action[:, None]
        raised = torch.where(taken, self.capped(error)[:, None] + self.alpha, 0)
        direction = gradient(step.weight[:, None] * (raised - self.alpha * values.softmax(-1)))
        gap = -(step.weight * take(values.log_softmax(-1), step.action)).sum()
        return Update(direction, error, metrics={"conservative_gap": gap})


@dataclass(frozen=True)
class Munchausen(SemiGradient):
    """G = r + α max(τ log π(a | s), floor) + γ τ log Σ exp(Q̄(s′, ·) / τ), where π = softmax(Q̄ / τ).

    From Vieillard, Pietquin and Geist (2020). Each of n rewards gets its own bonus.
    """

    alpha: PerRun[Fraction] = 0.9
    tau: PerRun[Positive] = 0.03
    floor: PerRun[Annotated[float, Le(0)]] = -1.0

    control = True

    def largest_bonus(self, scope: Scope) -> float:
        """Entropy at every step. A poor action's penalty comes once, unless returns follow the data's."""
        penalties = 1 if self.n == 1 else scope.horizon
        return scope.horizon * self.tau * math.log(scope.actions) - penalties * self.alpha * self.floor

    def soft_maximum(self, values: Tensor) -> Tensor:
        best = values.amax(-1)
        return best + self.tau * ((values - best[..., None]) / self.tau).exp().sum(-1).log()

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        values = learner.target(batch.observation)
        bonus = self.alpha * (take(values, batch.action) - self.soft_maximum(values)).maximum(self.floor)
        return n_step_return(
            batch._replace(reward=batch.reward + bonus),
            self.n,
            lambda last: self.soft_maximum(learner.target(last.next_observation)),
        )
