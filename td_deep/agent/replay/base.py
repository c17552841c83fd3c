"""What the step asks of a source of experience."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition


class Draw(NamedTuple):
    batch: Batch
    items: Tensor  # which items were drawn


class Source(ABC):
    """Its `memory` is a tree of tensors. Large buffers in it are written in place."""

    def init(self, example: Transition) -> Any:
        return ()

    def store(self, memory: Any, transition: Transition) -> Any:
        return memory

    def is_ready(self, memory: Any, step: Tensor) -> Tensor:
        """Whether there is anything to learn from."""
        return torch.ones_like(step, dtype=torch.bool)

    def wants_more(self, episodes: Tensor) -> Tensor:
        return torch.ones_like(episodes, dtype=torch.bool)

    @abstractmethod
    def draw(self, memory: Any, random: Random, gamma: Tensor) -> Draw: ...

    def rollout(self, memory: Any, gamma: Tensor) -> Batch | None:
        """Where learning is from rollouts, the latest one, with a window for each environment."""
        return None

    def begin_epochs(self, memory: Any, prepared: Any, random: Random) -> Any:
        """Keep what the rule has prepared for that rollout."""
        return memory

    def after_update(self, memory: Any, draw: Draw, td_error: Tensor, step: Tensor) -> Any:
        return memory

    def episodes_learned(self, memory: Any, episodes_seen: Tensor) -> Tensor:
        return episodes_seen

    @abstractmethod
    def sample(self, memory: Any, random: Random, gamma: Tensor, count: int) -> Batch:
        """Up to `count` single steps that stand for what is stored, for diagnostics."""

    @abstractmethod
    def batch_shape(self) -> tuple[int, int]:
        """The windows in a batch, and their width."""

    def miniature(self, windows: int) -> "Source":
        """The same with little memory, and batches of at most so many windows, to try a step on."""
        return self

    def in_use(self, memory: Any, steps: int) -> Any:
        """The memories [runs, ...] after at most so many steps, cut off where the rest is still blank."""
        return memory

    def stored_steps(self) -> int:
        """How many transitions each run has room for."""
        return 0
