"""Proportional prioritized replay (Schaul et al. 2016)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.agent.replay import sum_tree
from td_deep.agent.replay.base import Draw
from td_deep.agent.replay.streams import Memory, Uniform
from td_deep.core.random import Random
from td_deep.core.records import Transition
from td_deep.core.settings import PerRun

SMALLEST_PRIORITY = 1e-6  # keeps every item drawable
LARGEST_MASS = 1e28  # keeps the total finite in float32 when errors overflow


class Priorities(NamedTuple):
    tree: sum_tree.SumTree
    admitted: Tensor  # items up to here have a mass; complete ones are admitted one per step
    largest: Tensor  # the largest mass so far, which new items get


@dataclass(frozen=True)
class Prioritized(Uniform):
    """Draws by |δ| ** exponent, and weights by probability ** -correction over the batch's largest such."""

    exponent: PerRun[float] = 0.6
    correction: PerRun[float] = 0.4

    def init(self, example: Transition) -> Memory:
        contents = self.ring.init(example)
        tree = sum_tree.empty(self.ring.capacity, example.reward)
        return Memory(contents, Priorities(tree, contents.written, torch.ones_like(example.reward)))

    def store(self, memory: Memory, transition: Transition) -> Memory:
        contents = self.ring.store(memory.contents, transition)
        tree, admitted, largest = memory.extra
        tree_size, offsets = self.ring.capacity, torch.arange(self.ring.envs, device=admitted.device)
        evicted = contents.oldest - 1 - offsets
        leaves, was_evicted = evicted % tree_size, evicted >= memory.contents.oldest
        sum_tree.assign(tree, leaves, torch.where(was_evicted, 0, sum_tree.mass(tree, leaves)))
        leaves, enters = (admitted + offsets) % tree_size, admitted + offsets < contents.complete
        sum_tree.assign(tree, leaves, torch.where(enters, largest, sum_tree.mass(tree, leaves)))
        return Memory(contents, Priorities(tree, admitted + enters.sum(), largest))

    def is_ready(self, memory: Memory, step: Tensor) -> Tensor:
        return (memory.extra.admitted > memory.contents.oldest) & (step >= self.warmup)

    def draw(self, memory: Memory, random: Random, gamma: Tensor) -> Draw:
        tree, oldest = memory.extra.tree, memory.contents.oldest
        leaves = sum_tree.find(tree, random.uniform(self.batch_size))
        masses = sum_tree.mass(tree, leaves)
        weight = (masses.amin() / masses) ** self.correction / self.batch_size
        items = oldest + (leaves - oldest) % self.ring.capacity
        return Draw(self.ring.batch(memory.contents, items, gamma, weight), items)

    def after_update(self, memory: Memory, draw: Draw, td_error: Tensor, step: Tensor) -> Memory:
        tree, leaves = memory.extra.tree, draw.items % self.ring.capacity
        masses = td_error.abs().clamp(min=SMALLEST_PRIORITY) ** self.exponent
        masses = torch.where(masses < LARGEST_MASS, masses, LARGEST_MASS)  # NaN too
        # A batched route computes this for runs that are not ready as well, and cannot undo a write.
        sum_tree.assign(
            tree, leaves, torch.where(self.is_ready(memory, step), masses, sum_tree.mass(tree, leaves))
        )
        return memory._replace(
            extra=memory.extra._replace(largest=memory.extra.largest.maximum(masses.amax()))
        )
