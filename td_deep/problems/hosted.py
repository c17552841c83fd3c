"""Outside environments, such as Gymnasium's, stepped on the host while learning stays batched."""

import contextlib
import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from td_deep.core.actions import Box
from td_deep.core.errors import InputError, one_line
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.settings import Count, Positive
from td_deep.problems import published
from td_deep.problems.base import Environment
from td_deep.problems.cloning import clone
from td_deep.problems.encoding import Encoding
from td_deep.problems.worlds import World, borrowing_generators

PIXEL_RANGES = (255, 65535)
PROBE_EPISODES, PROBE_STEPS = 8, 25


class HostStep(NamedTuple):
    """The outcome of one step, which the host writes into a run's state before the run reads it."""

    observation: Tensor  # the true successor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    next_start: Tensor  # after an ending
    lost_life: Tensor | None = None  # where that counts as an ending


class Origin(NamedTuple):
    """What defines an environment, for the ids of its runs."""

    name: str = ""
    modules: tuple[str, ...] = ()
    code: tuple[Any, ...] = ()  # its class, its wrappers' and its entry point
    arguments: dict[str, Any] | None = None  # that were registered outside any of the modules
    probe: str = ""  # a hash of what it gave


class Description(NamedTuple):
    environment: "Hosted"
    model: FiniteModel | None
    origin: Origin
    notes: list[str]


class OutsideProblem(ABC):
    """Settings that make copies of an environment which td_deep does not trace."""

    @abstractmethod
    def make(self, seed: int) -> Any:
        """One copy, with the methods of a `World`."""

    @abstractmethod
    def describe(self, dtype: torch.dtype, scale_pixels: bool, as_image: bool) -> Description: ...


@dataclass(frozen=True)
class Gymnasium(OutsideProblem):
    id: str
    arguments: dict[str, Any] = field(default_factory=dict)
    time_limit: Count | None = None  # replaces the registered one
    max_reward: Positive | None = None  # None: the largest |reward| seen so far
    files: tuple[str, ...] = ()  # that it reads late, and that no string in its code names
    repeatable: bool = True  # False admits one whose seed does not decide what it does
    value_bound: Positive | None = None  # the largest |value|, where it is less than `max_reward` implies

    libraries: ClassVar[tuple[str, ...]] = ("gymnasium",)

    def make(self, seed: int) -> World:
        return World(self.id, self.arguments, self.time_limit, seed)

    def describe(self, dtype: torch.dtype, scale_pixels: bool, as_image: bool) -> Description:
        with borrowing_generators(), contextlib.ExitStack() as made:

            def make(seed: int) -> World:
                world = self.make(seed)
                made.callback(world.close)
                return world

            world = make(0)
            if probe(world) != (expected := probe(make(0))) and self.repeatable:
                raise InputError(
                    f"problem.id: two copies of {self.id} did different things with one seed and the same "
                    "actions; draw from self.np_random, or set problem.repeatable=false"
                )
            played = hashlib.sha256(repr(expected).encode()).hexdigest() if self.repeatable else ""
            limit, model, notes = world.env.spec.max_episode_steps, None, []
            clones = _clones_faithfully(make, expected if self.repeatable else None)
            if published.publishes(world):
                try:
                    model = published.true_model(world, make(1), limit)
                except published.Unfit as reason:
                    notes.append(f"{self.id} has no true values, though it publishes a table: {reason}.")
        scale = _pixel_scale(world, dtype) if scale_pixels and not world.states else None
        environment = Hosted(
            problem=self,
            actions=int(world.actions.n) if world.discrete else Box(world.actions.low, world.actions.high),
            max_reward=self.max_reward or 0.0,
            shape=world.space.shape,
            kind=torch.from_numpy(np.empty(0, world.dtype)).dtype,
            time_limit=limit,
            encoding=Encoding(world.states, None, scale, as_image),
            value_bound=self.value_bound,
            clones=clones,
            first_state=int(world.space.start) if world.states else 0,
            first_action=int(world.actions.start) if world.discrete else 0,
            input_names=world.input_names,
            libraries=self.libraries,
        )
        return Description(environment, model, self._origin(world)._replace(probe=played), notes)

    def _origin(self, world: World) -> Origin:
        import gymnasium

        spec = world.env.spec
        in_a_module = ":" in self.id or f'"{spec.name}-v' in inspect.getsource(gymnasium.envs)
        registered = {"time_limit": spec.max_episode_steps} | gymnasium.spec(spec.id).kwargs
        return Origin(self.id, tuple(world.modules), tuple(world.code), None if in_a_module else registered)


def _clones_faithfully(make: Callable[[int], World], expected: list[Any] | None) -> bool:
    """Whether a clone does as its original would, and leaves it alone. `expected` is an unbroken probe."""
    try:
        world, spare = make(0), make(0)
        if expected is None:
            return bool(clone(world, spare))
        world.reset(0)
        twin = clone(world, spare)
        # A clone that was only built anew from its arguments cannot go on from the middle of an episode.
        alike = probe(twin, begun=None if world.is_stock else expected[0]) == expected
        return alike and probe(world, begun=expected[0]) == expected
    except Exception:
        return False


def probe(world: World, begun: bytes | None = None) -> list[Any]:
    """What a few short episodes of random play give. The first may have `begun`, with that observation."""
    generator = np.random.default_rng(0)
    log: list[Any] = []
    try:
        for episode in range(PROBE_EPISODES):
            log.append(begun if begun and not episode else world.reset(None if episode else 0).tobytes())
            for _ in range(PROBE_STEPS):
                seen, *rest = world.step(world.sample_action(generator))
                log.append((seen.tobytes(), *rest))
                if rest[1] or rest[2]:
                    break
    except Exception as error:  # it may belong to this seed alone, and is then that run's verdict
        log.append(one_line(error)[:20])
    return log


def _pixel_scale(world: World, dtype: torch.dtype) -> Tensor | None:
    low, high = world.space.low, world.space.high
    scale = np.where((low == 0) & np.isin(high, PIXEL_RANGES), high.astype(float), 1)
    return (
        None
        if (scale == 1).all()
        else torch.tensor(scale.max() if np.ptp(scale) == 0 else scale, dtype=dtype)
    )


@dataclass(frozen=True)
class Hosted(Environment):
    """The run's side: its environment's state is the latest `HostStep`."""

    problem: Any  # an OutsideProblem
    actions: Any  # a count, or a Box
    max_reward: float
    shape: tuple[int, ...]
    kind: torch.dtype
    encoding: Encoding
    time_limit: int | None
    value_bound: float | None = None
    clones: bool = True  # otherwise evaluation gets a copy by repeating the run's actions
    first_state: int = 0  # the environment's own number for what is state 0 here
    first_action: int = 0
    input_names: tuple[str, ...] = ()  # of a Dict observation, in order
    frames: int = 1
    clips_rewards: bool = False
    life_ends: bool = False
    libraries: tuple[str, ...] = ()  # whose versions its results depend on

    on_host = True

    @property
    def states(self) -> int | None:
        return self.encoding.states

    def reset(self, random: Random) -> HostStep:
        nothing = random.uniform() * 0
        seen = nothing.new_zeros(self.shape, dtype=self.kind)
        return HostStep(
            seen, nothing, nothing > 0, nothing > 0, seen, nothing > 0 if self.life_ends else None
        )

    def for_learning(
        self, state: HostStep, reward: Tensor, terminated: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        if not (self.clips_rewards or self.life_ends):
            return None
        ends = terminated if state.lost_life is None else terminated | state.lost_life
        return reward.clamp(-1, 1) if self.clips_rewards else reward, ends

    def step(self, state: HostStep, action: Tensor, random: Random) -> tuple[HostStep, Tensor, Tensor]:
        return state, state.reward, state.terminated

    def observe(self, state: HostStep) -> Tensor:
        return state.observation

    def encode(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        return self.encoding(observations, dtype)

    def is_cut(self, state: HostStep, age: Tensor) -> Tensor:
        return state.truncated

    def restart(self, last_state: HostStep, random: Random) -> HostStep:
        return last_state._replace(observation=last_state.next_start)
