"""Gymnasium environments, stepped on the host while learning stays batched."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from td_deep.core.errors import InputError, one_line
from td_deep.core.model import Array, FiniteModel
from td_deep.core.random import Random
from td_deep.core.settings import Count, Positive
from td_deep.problems.base import Environment

MAX_TABLE = 5 * 10**7  # entries of a published transition table that exact theory takes on


class Mail(NamedTuple):
    """The outcome of one step, which the host writes into a run's state before the run reads it."""

    observation: Tensor  # the true successor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    next_start: Tensor  # after an ending


@dataclass(frozen=True)
class Gymnasium:
    id: str
    arguments: dict[str, Any] = field(default_factory=dict)
    time_limit: Count | None = None  # replaces the registered one
    max_reward: Positive | None = None  # None: the largest |reward| seen so far

    def make(self) -> Any:
        try:
            import gymnasium
        except ImportError as error:
            raise InputError("problem: gymnasium is not installed; install td-deep[gymnasium]") from error
        try:
            made = gymnasium.make(self.id, max_episode_steps=self.time_limit, **self.arguments)
        except Exception as error:
            raise InputError(f"problem.id: cannot make {self.id}: {one_line(error)}") from error
        if not isinstance(made.action_space, gymnasium.spaces.Discrete):
            raise InputError(
                f"problem.id: {self.id} has actions {made.action_space}, but they must be discrete"
            )
        has_table = hasattr(made.unwrapped, "P") and hasattr(made.unwrapped, "initial_state_distrib")
        discrete = isinstance(made.observation_space, gymnasium.spaces.Discrete)
        if isinstance(made.observation_space, gymnasium.spaces.Box) or (discrete and has_table):
            return made
        if not made.observation_space.is_np_flattenable:
            raise InputError(f"problem.id: {self.id} has observations of no fixed size")
        return gymnasium.wrappers.FlattenObservation(made)

    def describe(self) -> tuple["Hosted", FiniteModel | None]:
        with self.make() as made:
            space, limit = made.observation_space, made.spec.max_episode_steps
            kind = torch.from_numpy(np.empty(0, space.dtype)).dtype
            actions, world = int(made.action_space.n), made.unwrapped
            modules = (*self.id.split(":")[:-1], type(world).__module__)
            hosted = Hosted(self, actions, self.max_reward or 0.0, space.shape, kind, limit, modules)
            return hosted, _table_model(world, actions, limit) if hasattr(space, "n") else None


def _table_model(world: Any, actions: int, time_limit: int | None) -> FiniteModel:
    """Gymnasium marks moves as final, not states; so one more state is added, for all endings."""
    end = len(world.P)
    if (end + 1) ** 2 * actions > MAX_TABLE:
        raise InputError(f"problem.id: its transition table has more than {MAX_TABLE:,} entries")
    chances, paid = np.zeros((2, end + 1, actions, end + 1))
    for state, by_action in world.P.items():
        for action, outcomes in by_action.items():
            for chance, successor, reward, final in outcomes:
                chances[state, action, end if final else successor] += chance
                paid[state, action, end if final else successor] += chance * reward
    start = np.append(world.initial_state_distrib, 0)
    reached = start > 0
    while (further := reached | chances[reached].any((0, 1))).sum() > reached.sum():
        reached = further
    # Holes, goals and the like are never stood on: their values are zero, and count in no error.
    terminal = [*np.flatnonzero(~reached), end]
    rewards = paid / np.where(chances > 0, chances, 1)
    return FiniteModel.build(chances, rewards, terminal=terminal, start=start, time_limit=time_limit)


@dataclass(frozen=True)
class Hosted(Environment):
    """The run's side: its environment's state is the latest mail."""

    problem: Gymnasium
    actions: int
    max_reward: float
    shape: tuple[int, ...]
    kind: torch.dtype
    time_limit: int | None
    modules: tuple[str, ...] = ()  # that register and define it

    def reset(self, random: Random) -> Mail:
        nothing = random.uniform() * 0
        seen = nothing.new_zeros(self.shape, dtype=self.kind)
        return Mail(seen, nothing, nothing > 0, nothing > 0, seen)

    def step(self, state: Mail, action: Tensor, random: Random) -> tuple[Mail, Tensor, Tensor]:
        return state, state.reward, state.terminated

    def observe(self, state: Mail) -> Tensor:
        return state.observation

    def is_cut(self, state: Mail, age: Tensor) -> Tensor:
        return state.truncated

    def restart(self, last_state: Mail, random: Random) -> Mail:
        return last_state._replace(observation=last_state.next_start)


class Host:
    """The host's side: one environment per run. It resets them itself, so no final observation is lost."""

    def __init__(self, hosted: Hosted, seeds: list[int]) -> None:
        self.worlds = [hosted.problem.make() for _ in seeds]
        self.sent = 0
        self.errors: dict[int, str] = {}
        self.first = torch.zeros(len(seeds), *hosted.shape, dtype=hosted.kind).numpy()
        for run, seed in enumerate(seeds):
            try:
                self.first[run] = self.worlds[run].reset(seed=seed)[0]
            except Exception as error:
                self.errors[run] = one_line(error)

    def step(self, actions: Array, taken: Array, mail: Any) -> None:
        """Writes into `mail`, of arrays [runs, ...]. A run that left its last mail unread has stopped."""
        for run, world in enumerate(self.worlds):
            if taken[run] == self.sent and run not in self.errors:
                try:
                    seen, reward, terminated, truncated, _ = world.step(
                        int(actions[run] + world.action_space.start)
                    )
                    if not math.isfinite(
                        reward
                    ):  # the environment's fault, which must not pass for divergence
                        raise ValueError(f"the environment gave a reward of {reward}")
                    mail.observation[run], mail.reward[run] = seen, reward
                    mail.terminated[run], mail.truncated[run] = terminated, truncated
                    if terminated or truncated:
                        mail.next_start[run] = world.reset()[0]
                except Exception as error:
                    self.errors[run] = one_line(error)
        self.sent += 1

    def close(self) -> None:
        for world in self.worlds:
            world.close()
