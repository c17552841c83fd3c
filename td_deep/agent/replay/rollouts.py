"""Rollouts: a few steps of every environment, learned from in shuffled minibatches, and then dropped."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.replay.base import Draw, Source
from td_deep.agent.replay.ring import equal_shares
from td_deep.agent.replay.streams import Memory, Uniform
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition
from td_deep.core.trees import tree_map

SHUFFLING_ROUNDS = 3


class Epochs(NamedTuple):
    key: Tensor  # of this rollout's shuffles
    taken: Tensor  # minibatches so far
    prepared: Any  # by the rule, in the ring's order


def shuffled(row: Tensor, rows: int, columns: int, random: Random) -> Tensor:
    """One row of a shuffled table of the numbers below rows × columns.

    Each column is rotated by a random amount, then each row, a few times over. That moves every number
    to exactly one place, and needs no sort and no stored order.
    """
    column = torch.arange(columns, device=row.device)
    for _ in range(SHUFFLING_ROUNDS):
        row = (row + random.integers(rows, columns)[column]) % rows
        column = (column + random.integers(columns, rows)[row]) % columns
    return row * columns + column


@dataclass(frozen=True)
class Rollouts(Uniform):
    """The ring holds exactly one rollout. In each epoch, each of its steps is in exactly one minibatch."""

    def init(self, example: Transition) -> Memory:
        contents = self.ring.init(example)
        return Memory(contents, Epochs(contents.written, contents.written, ()))

    def is_ready(self, memory: Memory, step: Tensor) -> Tensor:
        return memory.contents.written >= self.ring.capacity

    def rollout(self, memory: Memory, gamma: Tensor) -> Batch:
        size, envs = self.ring.capacity, self.ring.envs
        starts, shares = torch.arange(envs, device=gamma.device), gamma.new_full((envs,), 1 / size)
        return self.ring.windows(memory.contents, starts, size // envs, gamma, shares, size)

    def begin_epochs(self, memory: Memory, prepared: Any, random: Random) -> Memory:
        in_turn = tree_map(lambda part: part.transpose(0, 1).flatten(0, 1), prepared)
        return memory._replace(
            extra=Epochs(random.integers(2**62), torch.zeros_like(memory.extra.taken), in_turn)
        )

    def draw(self, memory: Memory, random: Random, gamma: Tensor) -> Draw:
        (key, taken, prepared), ring = memory.extra, self.ring
        minibatches = ring.capacity // self.batch_size
        order = Random(key, "epoch", taken // minibatches)
        rows = shuffled(taken % minibatches, minibatches, self.batch_size, order)
        shares = equal_shares(gamma, self.batch_size)
        batch = ring.windows(memory.contents, rows, ring.width, gamma, shares, ring.capacity)
        places = (rows[:, None] + torch.arange(ring.width, device=rows.device) * ring.envs) % ring.capacity
        return Draw(batch._replace(prepared=tree_map(lambda part: part[places], prepared)), rows)

    def after_update(self, memory: Memory, draw: Draw, td_error: Tensor, step: Tensor) -> Memory:
        return memory._replace(extra=memory.extra._replace(taken=memory.extra.taken + 1))

    def miniature(self, windows: int) -> Source:
        ring = replace(self.ring, capacity=self.ring.envs * min(self.ring.capacity // self.ring.envs, 2))
        return replace(self, ring=ring, batch_size=ring.capacity)
