"""The settings of the `replay` switch. Each builds its source of experience."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from td_deep.agent.replay.base import Source
from td_deep.agent.replay.frames import SPARE_EPISODES, USUAL_EPISODE, FrameRing
from td_deep.agent.replay.prioritized import Prioritized
from td_deep.agent.replay.ring import Ring
from td_deep.agent.replay.rollouts import Rollouts
from td_deep.agent.replay.streams import AllAtOnce, Online, Uniform
from td_deep.core.errors import InputError
from td_deep.core.settings import Count, Fraction, Natural

Capacity = Annotated[int, Ge(1), Le(10**9)]

SPARE_STEPS = 64  # kept without replay, for diagnostics to look at
LARGEST_ROLLOUT, MOST_ROLLOUT_UPDATES = 2**22, 2**16


@dataclass(frozen=True)
class Needs:
    """What a run asks of its source of experience."""

    batch_size: int
    span: int  # the consecutive steps that a return can need
    width: int  # of a batch's windows
    envs: int
    steps: int  # in the whole run
    first_steps_only: bool = False  # updates start at an episode's first step only
    context: int = 0  # the earlier steps that a recurrent network is given
    frames: int = 1  # in an observation

    @property
    def reach(self) -> int:
        """How many stored steps one return can span."""
        return min(self.span, self.width) * self.envs

    def ring(self, capacity: int) -> Ring:
        """Storage for the latest steps, no larger than the run can fill."""
        if capacity <= self.reach and self.reach > 1:
            raise InputError(
                f"replay.capacity: must be above the {self.reach:,} steps that one return can need"
                + " in all the environments" * (self.envs > 1)
            )
        return self.exact_ring(min(capacity, max(self.steps, (self.width + 1) * self.envs)), capacity)

    def exact_ring(self, capacity: int, in_a_long_run: int = 0) -> Ring:
        shape = capacity, self.width, self.span, self.first_steps_only, self.envs, self.context
        if self.frames == 1:
            return Ring(*shape)
        episodes = (in_a_long_run or capacity) // self.envs // USUAL_EPISODE + SPARE_EPISODES
        return FrameRing(*shape, self.frames, episodes)


@dataclass(frozen=True)
class Replay(ABC):
    """A recurrent network starts from a stored state, `burn_in` + `unroll` steps before the one it values."""

    burn_in: Annotated[int, Ge(0), Le(64)] = field(default=0, kw_only=True)  # the first, with no gradient
    unroll: Annotated[int, Ge(1), Le(64)] = field(default=8, kw_only=True)

    in_order: ClassVar[bool] = False  # each step is learned from once, in the order in which they came

    @abstractmethod
    def source(self, needs: Needs) -> Source: ...

    def draws_batches(self) -> bool:
        """Whether `batch_size` has a meaning."""
        return True

    def rhythm(self, envs: int) -> tuple[int, int] | None:
        """Where it learns from rollouts: the steps in one, and the updates that follow it."""
        return None


@dataclass(frozen=True)
class NoReplay(Replay):
    in_order = True

    def source(self, needs: Needs) -> Source:
        room = (
            (needs.width + needs.context) * needs.envs + 2 * max(needs.batch_size, needs.envs) + SPARE_STEPS
        )
        return Online(needs.exact_ring(room), needs.batch_size)

    def draws_batches(self) -> bool:
        return False


@dataclass(frozen=True)
class UniformReplay(Replay):
    capacity: Capacity = 10_000
    warmup: Natural = 0

    def source(self, needs: Needs) -> Source:
        return Uniform(self.ring(needs), needs.batch_size, self.warmup)

    def ring(self, needs: Needs) -> Ring:
        if self.warmup > needs.steps:
            raise InputError("replay.warmup: is more than steps, so nothing would be learned")
        return needs.ring(self.capacity)


@dataclass(frozen=True)
class PrioritizedReplay(UniformReplay):
    exponent: Annotated[float, Ge(0), Le(4)] = 0.6
    correction: Fraction = 0.4

    def source(self, needs: Needs) -> Source:
        ring = self.ring(needs)
        if self.capacity <= 2 * needs.reach and needs.reach > 1:
            raise InputError(f"replay.capacity: priorities need twice the {needs.reach:,} steps of a return")
        return Prioritized(ring, needs.batch_size, self.warmup, None, self.exponent, self.correction)


@dataclass(frozen=True)
class Rollout(Replay):
    length: Count = 64  # steps of each environment
    epochs: Count = 4
    minibatches: Count = 16  # in each epoch

    def source(self, needs: Needs) -> Source:
        size, updates = self.rhythm(needs.envs)
        if size > min(needs.steps, LARGEST_ROLLOUT):
            raise InputError(
                f"replay.length: a rollout of {self.length:,} × {needs.envs:,} envs has more steps than "
                + ("the run" if size > needs.steps else f"the limit of {LARGEST_ROLLOUT:,}")
            )
        if size % self.minibatches:
            raise InputError(f"replay.minibatches: must divide the {size:,} steps of a rollout")
        if updates > MOST_ROLLOUT_UPDATES:
            raise InputError(f"replay.epochs: a rollout may have at most {MOST_ROLLOUT_UPDATES:,} updates")
        if needs.first_steps_only:
            raise InputError("replay: here states are drawn by weights, so rollouts need a one-step rule")
        return Rollouts(needs.exact_ring(size), size // self.minibatches)

    def draws_batches(self) -> bool:
        return False

    def rhythm(self, envs: int) -> tuple[int, int]:
        return self.length * envs, self.epochs * self.minibatches


@dataclass(frozen=True)
class Offline(Replay):
    """Data fixed before learning starts: read from `path`, or else generated."""

    path: str | None = None
    size: Capacity = 10_000
    episodes: Count | None = None  # stop generating after these, if that is sooner
    policy: Literal["behavior", "expert"] = "behavior"
    epsilon: Fraction = 0.1  # the share of the expert's actions that are random
    whole: bool = False  # every update is on all of the data
    held_out: Annotated[float, Ge(0), Le(0.99)] = 0.0  # the share of a dataset's episodes that is set aside
    clip_actions: bool = False  # a dataset's continuous actions, to the problem's limits
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)  # the file's column, by role

    def source(self, needs: Needs) -> Source:
        """For generated data. That of a file is held once for all runs, by `Logged`."""
        kind, batch_size = (AllAtOnce, self.size) if self.whole else (Uniform, needs.batch_size)
        return kind(needs.exact_ring(self.size), batch_size, 0, self.episodes)

    def draws_batches(self) -> bool:
        return not self.whole
