"""Epsilon-greedy exploration."""

from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count, Fraction, PerRun


@dataclass(frozen=True)
class Exploration:
    """Epsilon goes linearly from `start` to `end` over the first `steps` steps."""

    start: PerRun[Fraction] = 0.1
    end: PerRun[Fraction] = 0.1
    steps: PerRun[Count] = 1

    def epsilon(self, step: Tensor) -> Tensor:
        return self.start + (self.end - self.start) * step.minimum(self.steps) / self.steps


def epsilon_greedy(action_values: Tensor, epsilon: Tensor | float) -> Tensor:
    """Action probabilities along the last axis. Tied actions share the greedy part."""
    best = (action_values == action_values.amax(-1, keepdim=True)).to(action_values.dtype)
    return (1 - epsilon) * best / best.sum(-1, keepdim=True) + epsilon / action_values.shape[-1]


def or_uniform(actions: Tensor, epsilon: Tensor, random: Random) -> Tensor:
    """Each continuous action [..., size], or with probability ε a uniform one on [-1, 1]."""
    explores = random.uniform(*actions.shape[:-1], 1) < epsilon
    return torch.where(explores, 2 * random.uniform(*actions.shape) - 1, actions)
