"""Ensembles that bootstrap from their lowest estimate."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor

from td_deep.agent.rules.base import Update
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.returns import n_step_return
from td_deep.agent.rules.semi_gradient import Length
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.settings import PerRun

Size = Annotated[int, Ge(1), Le(64)]


def random_subset(random: Random, members: int, size: Tensor) -> Tensor:
    """A mask [members] that is true at `size` places, each set of which is equally likely."""
    lots = random.integers(2**62, members)
    return (lots[:, None] > lots).sum(-1) < size


@dataclass(frozen=True)
class Ensemble(Penalized):
    """Several copies of the network, each with its own initial weights, and one target for all."""

    n: PerRun[Length] = 1
    members: Size = 2
    subset: PerRun[Size] | None = None  # the lowest is of so many, drawn at each update; None: of all

    control = True

    def __post_init__(self) -> None:
        self.require_at_most_members("subset")

    def require_at_most_members(self, setting: str) -> None:
        if (getattr(self, setting) or 0) > self.members:
            raise InputError(f"rule.{setting}: must be at most rule.members, which is {self.members}")

    def span(self) -> int:
        return self.n

    def network_copies(self) -> int:
        return self.members

    def values(self, outputs: Tensor) -> Tensor:
        """The lowest estimate; or the mean, where the target is of a subset, as in REDQ."""
        each = outputs.unflatten(-1, (self.members, -1))
        return each.amin(-2) if self.subset is None else each.mean(-2)

    def lowest(self, outputs: Tensor, learner: Learner) -> Tensor:
        each = outputs.unflatten(-1, (self.members, -1))
        if self.subset is not None:
            counted = random_subset(learner.random, self.members, self.subset)
            each = torch.where(counted[:, None], each, torch.inf)
        return each.amin(-2)


@dataclass(frozen=True)
class Maxmin(Ensemble):
    """direction = Σₖ (G − Qₖ) ∇Qₖ, where G = r + γ maxₐ minₖ Q̄ₖ(s′, a) (Lan et al. 2020).

    With `subset`, the minimum is over a random few, as in REDQ (Chen et al. 2021). Every member learns
    from every batch, as there; `learners=1` gives Lan et al.'s one random member, which tables need.
    """

    learners: PerRun[Size] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_most_members("learners")

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        actions = step.action[:, None].expand(-1, self.members)
        values, gradient = learner.differentiate(
            step.observation, lambda outputs: take(outputs.unflatten(-1, (self.members, -1)), actions)
        )

        def bootstrap(last: Batch) -> Tensor:
            return self.lowest(learner.target(last.next_observation), learner).amax(-1)

        errors = n_step_return(batch, self.n, bootstrap)[:, None] - values
        counted = errors
        if self.learners is not None:
            counted = torch.where(random_subset(learner.random, self.members, self.learners), errors, 0)
        return Update(gradient(step.weight[:, None] * counted), errors.mean(-1))
