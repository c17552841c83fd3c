"""Action values as means of categorical distributions, learned by classification."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor

from td_deep.agent.rules.base import Rule, Scope, Update
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.returns import last_step, n_step_return
from td_deep.agent.rules.semi_gradient import Length
from td_deep.core.errors import InputError
from td_deep.core.records import Batch
from td_deep.core.settings import PerRun, Positive

MARGIN = 4  # standard deviations


@dataclass(frozen=True)
class Categorical(Penalized):
    """direction = Σᵢ mᵢ ∇ log pᵢ(s, a), and Q = Σᵢ zᵢ pᵢ, for atoms z and a target distribution m.

    The values cannot leave the atoms' range, so judge these rules by their return.
    """

    n: PerRun[Length] = 1
    atoms: Annotated[int, Ge(2), Le(1024)] = 51
    low: PerRun[float | None] = None  # None: minus the largest value that the rewards allow
    high: PerRun[float | None] = None

    control = True

    @abstractmethod
    def target(self, learner: Learner, batch: Batch) -> tuple[Tensor, Tensor]:
        """m [batch, atoms], and the return that it stands for."""

    def for_problem(self, scope: Scope) -> Rule:
        if not scope.largest_value and None in (self.low, self.high):
            raise InputError(
                "rule.low: the range of this problem's values is not known; set it and rule.high"
            )
        largest = scope.largest_value or 0.0
        low, high = -largest if self.low is None else self.low, largest if self.high is None else self.high
        if low >= high:
            raise InputError(f"rule.high: must be above rule.low, which is {low:g}")
        return replace(self, low=low, high=high)

    def value_range(self) -> tuple[float, float] | None:
        return self.low, self.high

    def span(self) -> int:
        return self.n

    def outputs(self, actions: int) -> int:
        return actions * self.atoms

    def spacing(self) -> Tensor:
        return (self.high - self.low) / (self.atoms - 1)

    def support(self, like: Tensor) -> Tensor:
        return self.low + self.spacing() * torch.arange(self.atoms, dtype=like.dtype, device=like.device)

    def values(self, outputs: Tensor) -> Tensor:
        return (outputs.unflatten(-1, (-1, self.atoms)).softmax(-1) * self.support(outputs)).sum(-1)

    def logits(self, outputs: Tensor, action: Tensor) -> Tensor:
        return take(outputs.unflatten(-1, (-1, self.atoms)).mT, action[:, None].expand(-1, self.atoms))

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        logits, gradient = learner.differentiate(
            step.observation, lambda outputs: self.logits(outputs, step.action)
        )
        probs, (wanted, value) = logits.softmax(-1), self.target(learner, batch)
        error = value - (probs * self.support(probs)).sum(-1)
        metrics = {"clipped_targets": (step.weight * ((value < self.low) | (value > self.high))).sum()}
        return Update(gradient(step.weight[:, None] * (wanted - probs)), error, metrics=metrics)


@dataclass(frozen=True)
class C51(Categorical):
    """m is the distribution of r + γ Z̄(s′, argmax Q̄), each atom's mass split between its two neighbors.

    The atoms run evenly from `low` to `high` (Bellemare, Dabney and Munos 2017).
    """

    def target(self, learner: Learner, batch: Batch) -> tuple[Tensor, Tensor]:
        outputs = learner.target(last_step(batch, self.n).successor)
        probs = self.logits(outputs, self.values(outputs).argmax(-1)).softmax(-1)
        rewards = n_step_return(batch, self.n, lambda last: torch.zeros_like(last.reward))
        unpaid = batch._replace(reward=torch.zeros_like(batch.reward))
        discount = n_step_return(unpaid, self.n, lambda last: torch.ones_like(last.reward))
        moved = rewards[:, None] + discount[:, None] * self.support(rewards)
        place = ((moved - self.low) / self.spacing()).clamp(0, self.atoms - 1)
        below = torch.where(place > 0, place, 0).floor().clamp(max=self.atoms - 2)  # in range even after NaN
        upper = probs * (place - below)
        wanted = torch.zeros_like(probs).scatter_add(-1, below.long(), probs - upper)
        return wanted.scatter_add(-1, below.long() + 1, upper), (probs * moved).sum(-1)


@dataclass(frozen=True)
class HLGauss(Categorical):
    """mᵢ is the mass in bin i of a Gaussian around G = r + γ max Q̄(s′, ·) (Farebrother et al. 2024).

    G is clipped to [low, high]. The bins reach 4σ beyond that, so that no target is pulled inward.
    """

    sigma: PerRun[Positive] = 0.75  # in bins

    def __post_init__(self) -> None:
        if self.atoms < 2 * MARGIN * self.sigma + 1:
            raise InputError(f"rule.atoms: must be at least {2 * MARGIN} × rule.sigma + 1")

    def spacing(self) -> Tensor:
        return (self.high - self.low) / (self.atoms - 2 * MARGIN * self.sigma)

    def support(self, like: Tensor) -> Tensor:
        return super().support(like) + (0.5 - MARGIN * self.sigma) * self.spacing()

    def target(self, learner: Learner, batch: Batch) -> tuple[Tensor, Tensor]:
        value = n_step_return(
            batch, self.n, lambda last: self.values(learner.target(last.next_observation)).amax(-1)
        )
        place = (value.clamp(self.low, self.high) - self.low) / self.spacing() + MARGIN * self.sigma
        edges = torch.arange(self.atoms + 1, dtype=value.dtype, device=value.device)
        below = ((edges - place[:, None]) / (math.sqrt(2) * self.sigma)).erf()
        return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1]), value
