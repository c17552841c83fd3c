"""The expected update, as experience: every possible transition, weighted by its chance."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.replay.base import Draw, Source
from td_deep.core.model import Array, FiniteModel
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.trees import tree_map


class Paths(NamedTuple):
    """Where updates start, and how the steps from there go."""

    model: FiniteModel
    weights: Array  # [S]
    acting: Array  # [S, A]
    learned: Array  # [S, A]: what the importance ratios correct toward
    gamma: float


@dataclass(frozen=True)
class Expected(Source):
    batch: Batch

    def draw(self, memory: Any, random: Random, gamma: Tensor) -> Draw:
        return Draw(self.batch, self.batch.observation[:, 0])

    def batch_shape(self) -> tuple[int, int]:
        return len(self.batch.weight), self.batch.weight.shape[1]

    def sample(self, memory: Any, random: Random, gamma: Tensor, count: int) -> Batch:
        steps = tree_map(lambda field: field[:, :1], self.batch)
        steps = steps._replace(continues=torch.zeros_like(steps.continues))
        if len(steps.weight) <= count:
            return steps
        rows = random.integers(len(steps.weight), count)
        return tree_map(lambda field: field[rows], steps)

    @classmethod
    def every_path(cls, paths: Paths, span: int, dtype: torch.dtype, most_steps: int) -> Self | None:
        """A window for each way that the next `span` steps can go; None if those are too many."""
        model = paths.model
        chances = paths.acting[..., None] * model.transitions * ~model.terminal[:, None, None]
        s, a, successor = possible = np.nonzero(chances)
        chance, ends = chances[possible], model.terminal[successor]
        firsts = np.searchsorted(s, np.arange(model.states + 1))
        # Rows index the possible steps. A path that has ended repeats its last step.
        rows, weight = np.arange(len(s))[:, None], paths.weights[s] * chance
        while rows.shape[1] < span and not (over := ends[rows[:, -1]]).all():
            last = rows[:, -1]
            counts = np.where(over, 1, np.diff(firsts)[successor[last]])
            if counts.sum() * (rows.shape[1] + 1) > most_steps:
                return None
            parent = np.repeat(np.arange(len(rows)), counts)
            branch = np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
            step = np.where(over[parent], last[parent], firsts[successor[last[parent]]] + branch)
            rows = np.column_stack([rows[parent], step])
            weight = weight[parent] * np.where(over[parent], 1, chance[step])
        return cls._of(
            dtype,
            observation=s[rows],
            action=a[rows],
            next_observation=successor[rows],
            reward=model.rewards[possible][rows],
            discount=paths.gamma * ~ends[rows],
            ends=ends[rows],
            probability=paths.acting[s, a][rows],
            ratio=(paths.learned[s, a] / paths.acting[s, a])[rows],
            weight=np.broadcast_to(weight[:, None], rows.shape),
        )

    @classmethod
    def long_steps(cls, paths: Paths, n: int | None, lam: float, dtype: torch.dtype) -> Self:
        """A λ-return cut at n steps, as one long step: its mean reward, then a jump to its bootstrap."""
        model, live = paths.model, ~paths.model.terminal
        moves = paths.gamma * np.einsum("sa,sat->st", paths.learned, model.transitions) * np.outer(live, live)
        rewards = np.einsum("sa,sat,sat->s", paths.learned, model.transitions, model.rewards)
        series, last = _geometric_series(lam * moves, n)
        jumps = ((1 - lam) * (series - last) + last) @ moves
        discount = jumps.sum(1)
        chances = np.where(
            discount[:, None] > 0, jumps / np.maximum(discount, 1e-300)[:, None], np.eye(model.states)
        )
        s, successor = (index[:, None] for index in np.nonzero(chances * live[:, None] > 0))
        return cls._of(
            dtype,
            observation=s,
            action=np.zeros_like(s),
            next_observation=successor,
            reward=(series @ rewards)[s],
            discount=discount[s],
            ends=np.ones(s.shape, bool),
            probability=np.ones(s.shape),
            ratio=np.ones(s.shape),
            weight=paths.weights[s] * chances[s, successor],
        )

    @classmethod
    def _of(cls, dtype: torch.dtype, **fields: Array) -> Self:
        fields["next_action"] = np.roll(fields["action"], -1, 1)
        fields["continues"] = ~fields["ends"]
        fields["continues"][:, -1] = False
        tensors = {
            name: torch.tensor(field, dtype=dtype if field.dtype.kind == "f" else None)
            for name, field in fields.items()
        }
        return cls(Batch(**tensors))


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
