"""Policies that do not depend on the weights, and the `data` switch that chooses among them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.agent.policies.exploration import epsilon_greedy, or_uniform
from td_deep.core.actions import Box
from td_deep.core.indexing import get
from td_deep.core.random import Random
from td_deep.core.records import Batch, latest
from td_deep.core.settings import PerRun
from td_deep.problems.base import Environment


@dataclass(frozen=True)
class OnPolicy:
    is_off_policy = importance_sampling = False


@dataclass(frozen=True)
class OffPolicy:
    importance_sampling: bool = True

    is_off_policy = True


@dataclass(frozen=True)
class FixedPolicy:
    """Probabilities [S, A] by state, or [A] everywhere."""

    table: Tensor

    def policy(self, observation: Tensor, environment: Environment, random: Random) -> Tensor:
        return self.table if self.table.ndim == 1 else get(self.table, observation)


@dataclass(frozen=True)
class UniformActions:
    """Continuous actions, drawn evenly from the whole box."""

    shape: tuple[int, ...]

    def policy(self, observation: Tensor, environment: Environment, random: Random) -> Tensor:
        return 2 * random.uniform(*self.shape) - 1


@dataclass(frozen=True)
class NoisyExpert:
    epsilon: PerRun[float]

    def policy(self, observation: Tensor, environment: Environment, random: Random) -> Tensor:
        best, space = environment.expert(observation), environment.actions
        assert best is not None
        if isinstance(space, Box):
            return or_uniform(space.to_unit(best), self.epsilon, random)
        chosen = torch.arange(space, device=observation.device) == best
        return epsilon_greedy(chosen.to(self.epsilon.dtype), self.epsilon)


Behavior = FixedPolicy | UniformActions | NoisyExpert


@dataclass(frozen=True)
class Correction:
    """Importance ratios toward a finite problem's target policy."""

    target_policy: Tensor  # [S, A]
    enabled: PerRun[bool]

    def ratio(self, batch: Batch) -> Tensor:
        return torch.where(
            self.enabled, self.target_policy[latest(batch.observation), batch.action] / batch.probability, 1
        )
