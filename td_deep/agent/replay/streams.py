"""Sources that learn from a ring: in order, by uniform replay, or all at once."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.replay.base import Draw, Source
from td_deep.agent.replay.frames import FrameRing
from td_deep.agent.replay.ring import Contents, Ring, equal_shares
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition
from td_deep.core.settings import PerRun
from td_deep.core.shapes import conform


class Memory(NamedTuple):
    contents: Contents
    extra: Any = ()


class Cursor(NamedTuple):
    item: Tensor  # the next to learn from
    episodes: Tensor  # learned from to their end


@dataclass(frozen=True)
class Uniform(Source):
    ring: Ring
    batch_size: int
    warmup: PerRun[int] = 0  # steps before the first update
    episodes: PerRun[int] | None = None  # collect no more than these

    def init(self, example: Transition) -> Memory:
        return Memory(self.ring.init(example))

    def store(self, memory: Memory, transition: Transition) -> Memory:
        return memory._replace(contents=self.ring.store(memory.contents, transition))

    def is_ready(self, memory: Memory, step: Tensor) -> Tensor:
        return (memory.contents.complete > memory.contents.oldest) & (step >= self.warmup)

    def wants_more(self, episodes: Tensor) -> Tensor:
        return super().wants_more(episodes) if self.episodes is None else episodes < self.episodes

    def draw(self, memory: Memory, random: Random, gamma: Tensor) -> Draw:
        contents, shares = memory.contents, equal_shares(gamma, self.batch_size)
        items = self.choose(contents.oldest, contents.complete, random)
        items = conform("replay: the chosen items", items, shares.long())
        return Draw(self.ring.batch(contents, items, gamma, shares), items)

    def choose(self, oldest: Tensor, stop: Tensor, random: Random) -> Tensor:
        """A batch of item numbers, from `oldest` up to and without `stop`. Later items are newer."""
        return oldest + random.integers((stop - oldest).clamp(min=1), self.batch_size)

    def sample(self, memory: Memory, random: Random, gamma: Tensor, count: int) -> Batch:
        contents = memory.contents
        # The oldest round is left out: a batched route may write over it in a run that is frozen.
        intact = (contents.items - contents.oldest - self.ring.envs).clamp(min=1)
        items = contents.items - 1 - random.integers(intact, count)
        starts = self.ring.position(contents, items)
        return self.ring.windows(contents, starts, 1, gamma, equal_shares(gamma, count))

    def batch_shape(self) -> tuple[int, int]:
        return self.batch_size, self.ring.width

    def miniature(self, windows: int) -> Source:
        ring = replace(self.ring, capacity=(self.ring.width + 1) * self.ring.envs)
        return replace(self, ring=ring, batch_size=min(self.batch_size, windows))

    def in_use(self, memory: Any, steps: int) -> Any:
        if not isinstance(self.ring, FrameRing):
            return memory
        frames = memory.contents.frames[:, : self.ring.frames_after(steps)]
        return memory._replace(contents=memory.contents._replace(frames=frames))

    def stored_steps(self) -> int:
        return self.ring.capacity

    def in_order(self, memory: Memory, first: Tensor, gamma: Tensor) -> Draw:
        """The complete items from `first` on, up to a batch of them, equally weighted."""
        items = first + torch.arange(self.batch_size, device=first.device)
        present = (items < memory.contents.complete).to(gamma.dtype)
        items = items.minimum(memory.contents.complete - 1)
        return Draw(
            self.ring.batch(memory.contents, items, gamma, present / present.sum().clamp(min=1)), items
        )


@dataclass(frozen=True)
class AllAtOnce(Uniform):
    """Every update is on everything stored: batch TD and batch Monte Carlo."""

    def draw(self, memory: Memory, random: Random, gamma: Tensor) -> Draw:
        return self.in_order(memory, memory.contents.oldest, gamma)


@dataclass(frozen=True)
class Online(Uniform):
    """Each step is learned from once, in order, as soon as its return is known.

    The updates are the book's, in the book's order. Those that it makes all at once at an episode's
    end are made here one per step, while the next episode begins.
    """

    def init(self, example: Transition) -> Memory:
        contents = self.ring.init(example)
        return Memory(contents, Cursor(contents.written, contents.written))

    def is_ready(self, memory: Memory, step: Tensor) -> Tensor:
        return memory.extra.item < memory.contents.complete

    def draw(self, memory: Memory, random: Random, gamma: Tensor) -> Draw:
        return self.in_order(memory, memory.extra.item, gamma)

    def after_update(self, memory: Memory, draw: Draw, td_error: Tensor, step: Tensor) -> Memory:
        fresh = draw.items == memory.extra.item + torch.arange(self.batch_size, device=step.device)
        endings = fresh if self.ring.first_steps_only else fresh & draw.batch.first.ends
        return memory._replace(extra=Cursor(draw.items[-1] + 1, memory.extra.episodes + endings.sum()))

    def episodes_learned(self, memory: Memory, episodes_seen: Tensor) -> Tensor:
        return memory.extra.episodes
