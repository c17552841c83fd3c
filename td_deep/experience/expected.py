"""The expected update, as experience: every possible transition, weighted by its chance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from td_deep.core.model import Array, FiniteModel
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.trees import tree_map
from td_deep.experience.base import Draw, Source


@dataclass(frozen=True)
class Expected(Source):
    batch: Batch

    def draw(self, memory: Any, random: Random, gamma: Tensor) -> Draw:
        return Draw(self.batch, self.batch.observation[:, 0])

    def batch_shape(self) -> tuple[int, int]:
        return len(self.batch.weight), 1

    def sample(self, memory: Any, random: Random, gamma: Tensor, count: int) -> Batch:
        if len(self.batch.weight) <= count:
            return self.batch
        rows = random.integers(len(self.batch.weight), count)
        return tree_map(lambda field: field[rows], self.batch)

    @classmethod
    def from_rows(
        cls, states: Array, actions: Array, successors: Array, dtype: torch.dtype, **numbers: Array
    ) -> Self:
        indices = {
            "observation": states,
            "action": actions,
            "next_observation": successors,
            "next_action": actions,
        }
        fields = {name: torch.tensor(column) for name, column in indices.items()}
        fields |= {name: torch.tensor(column, dtype=dtype) for name, column in numbers.items()}
        ends = torch.ones(len(states), dtype=torch.bool)
        fields |= {"ends": ends, "continues": ~ends, "ratio": torch.ones_like(fields["reward"])}
        return cls(Batch(**{name: column[:, None] for name, column in fields.items()}))

    @classmethod
    def one_step(
        cls, model: FiniteModel, weights: Array, policy: Array, gamma: float, dtype: torch.dtype
    ) -> Self:
        """Every (s, a, s′) that the policy can lead to."""
        chances = policy[..., None] * model.transitions * ~model.terminal[:, None, None]
        s, a, successor = rows = np.nonzero(chances)
        return cls.from_rows(
            s,
            a,
            successor,
            dtype,
            reward=model.rewards[rows],
            discount=gamma * ~model.terminal[successor],
            probability=policy[s, a],
            weight=weights[s] * chances[rows],
        )

    @classmethod
    def many_steps(
        cls,
        model: FiniteModel,
        weights: Array,
        policy: Array,
        gamma: float,
        n: int | None,
        lam: float,
        dtype: torch.dtype,
    ) -> Self:
        """A λ-return cut at n steps, as one long step: its mean reward, then a jump to its bootstrap."""
        moves = gamma * discounted_chain(model, policy)
        rewards = np.einsum("sa,sat,sat->s", policy, model.transitions, model.rewards)
        series, last = _geometric_series(lam * moves, n)
        jumps = ((1 - lam) * (series - last) + last) @ moves
        discount = jumps.sum(1)
        chances = np.where(
            discount[:, None] > 0, jumps / np.maximum(discount, 1e-300)[:, None], np.eye(model.states)
        )
        s, successor = rows = np.nonzero(chances * ~model.terminal[:, None] > 0)
        return cls.from_rows(
            s,
            np.zeros_like(s),
            successor,
            dtype,
            reward=(series @ rewards)[s],
            discount=discount[s],
            probability=np.ones(len(s)),
            weight=weights[s] * chances[rows],
        )


def discounted_chain(model: FiniteModel, policy: Array) -> Array:
    """State-to-state probabilities, leaving out the moves that end an episode."""
    return np.einsum("sa,sat->st", policy, model.transitions) * ~model.terminal * ~model.terminal[:, None]


def emphasized(model: FiniteModel, weights: Array, policy: Array, gamma: float, lam: float) -> Array:
    """State weights times the expected emphasis."""
    follow_on = np.linalg.solve(np.eye(model.states) - gamma * discounted_chain(model, policy).T, weights)
    return lam * weights + (1 - lam) * follow_on


def _geometric_series(matrix: Array, n: int | None) -> tuple[Array, Array]:
    """The sum of the powers 0 to n - 1 of a matrix, and the last of them."""
    identity = np.eye(len(matrix))
    if n is None:
        return np.linalg.inv(identity - matrix), 0 * identity
    partial, power = 0 * identity, identity
    for bit in bin(n - 1)[2:]:
        partial, power = partial + power @ partial, power @ power
        if bit == "1":
            partial, power = partial + power, power @ matrix
    return partial + power, power
