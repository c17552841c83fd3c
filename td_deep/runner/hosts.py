"""The copies of an outside environment that a batch of runs plays in."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from td_deep.core.errors import one_line
from td_deep.core.model import Array
from td_deep.problems.cloning import clone
from td_deep.problems.hosted import Hosted, OutsideProblem
from td_deep.problems.worlds import World

LEAST_PER_WORKER = 2  # environments; for fewer, waking a thread costs as much as it saves

Place = tuple[int, ...]  # a run, and which of its environments if it has several


class Host:
    """An environment for each episode under way. It resets them, so no last observation is lost."""

    def __init__(
        self, problem: OutsideProblem, seeds: Sequence[int], episode: Any, errors: dict[int, str]
    ) -> None:
        """`episode` is the runs' own, as arrays that are views of their state."""
        self.seeds, self.episode, self.errors = seeds, episode, errors
        self.worlds = {place: problem.make(seeds[place[0]]) for place in np.ndindex(episode.steps.shape)}
        self.sent = dict.fromkeys(self.worlds, 0)

    def begin(self) -> None:
        for place in self.worlds:
            with self._blaming(place):
                self.episode.observation[place] = self._reset(place, 0)

    def step(self, cap: int = 2**62) -> None:
        """Writes each run's `HostStep`. One that left its last one unread has stopped."""
        due = [
            place
            for place in self.worlds
            if self.episode.steps[place] == self.sent[place] and place[0] not in self.errors
        ]
        workers = min(torch.get_num_threads(), len(due) // LEAST_PER_WORKER)
        if workers < 2 or not self.worlds[due[0]].is_threadsafe:
            self._step(due, cap)
        else:  # each environment has its own random numbers, so it does not matter which worker takes it
            list(
                _workers(os.getpid()).map(
                    self._step, (due[n::workers] for n in range(workers)), [cap] * workers
                )
            )

    def _step(self, places: Sequence[Place], cap: int) -> None:
        episode, host_step = self.episode, self.episode.env_state
        for place in places:
            try:
                world = self.worlds[place]
                seen, host_step.reward[place], terminated, truncated = world.step(episode.action[place])
                host_step.observation[place] = seen
                host_step.terminated[place], host_step.truncated[place] = terminated, truncated
                if host_step.lost_life is not None:
                    host_step.lost_life[place] = world.lost_life
                if terminated or truncated or episode.age[place] + 1 >= cap:
                    host_step.next_start[place] = self._next_start(place)
            except Exception as error:
                self.errors.setdefault(place[0], one_line(error))
            self.sent[place] += 1

    @property
    def saves_state(self) -> bool:
        return all(world.saves_state for world in self.worlds.values())

    def saved(self) -> Array:
        """Each environment's own state: [runs, ..., bytes], which begin with their count."""
        each = [len(saved := world.saved()).to_bytes(4) + saved for world in self.worlds.values()]
        longest = max(map(len, each))
        rows = np.frombuffer(b"".join(saved.ljust(longest, b"\0") for saved in each), np.uint8)
        return rows.reshape(*self.episode.steps.shape, longest)

    def restore(self, saved: Array) -> None:
        for place, world in self.worlds.items():
            self.sent[place], own = int(self.episode.steps[place]), saved[place].tobytes()
            with self._blaming(place):
                world.restore(own[4 : 4 + int.from_bytes(own[:4])])

    def replay(self, actions: Array) -> None:
        """Brings each environment to where its run's state says it is, by `actions` [runs, time, ...]."""
        episode = self.episode
        for place, world in self.worlds.items():
            self.sent[place] = int(episode.steps[place])
            with self._blaming(place):
                taken = actions[place[0], : self.sent[place], *place[1:]]
                seen, endings = _repeat(world, self._reset(place, 0), taken)
                is_alike = np.array_equal(seen.astype(episode.observation.dtype), episode.observation[place])
                if endings != episode.number[place] or not is_alike:
                    raise ValueError("the environment did not repeat itself under the same actions")

    def close(self) -> None:
        for world in self.worlds.values():
            world.close()

    def _next_start(self, place: Place) -> Array:
        return self.worlds[place].reset()

    def _reset(self, place: Place, purpose: int) -> Array:
        """A run's first environment has the run's own seed, as in a plain Gymnasium loop."""
        seed, branch = self.seeds[place[0]], (purpose, sum(place[1:]))
        if any(branch):
            seed = int(np.random.SeedSequence(seed, spawn_key=branch).generate_state(1)[0])
        self.sent[place] = int(self.episode.steps[place])
        return self.worlds[place].reset(seed)

    @contextlib.contextmanager
    def _blaming(self, place: Place) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors.setdefault(place[0], one_line(error))


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(torch.get_num_threads())


def _repeat(world: World, seen: Array, actions: Array) -> tuple[Array, int]:
    """The observation after these actions, and how many episodes they ended."""
    endings = 0
    for action in actions:
        seen, _, terminated, truncated = world.step(action)
        if terminated or truncated:
            seen, endings = world.reset(), endings + 1
    return seen, endings


class EvaluationHost(Host):
    """Plays in copies of each run's first training environment, as that stands."""

    def __init__(
        self,
        hosted: Hosted,
        seeds: Sequence[int],
        episode: Any,
        errors: dict[int, str],
        training: Host | None,
    ) -> None:
        super().__init__(hosted.problem, seeds, episode, errors)
        self.hosted, self.training, self.spares = hosted, training, dict(self.worlds)

    def begin_evaluation(self, purposes: Sequence[int], actions: Array) -> None:
        """`actions` [runs, time, ...] are those of training so far."""
        for place in self.worlds:
            with self._blaming(place):
                if not self.spares[place].saves_state:  # else a seed puts it back as it was made
                    self.worlds[place] = self._clone(place) or self._made_again(place, actions)
                self.episode.observation[place] = self._reset(place, purposes[place[0]])

    def close(self) -> None:
        """Not the clones, which may share files with their originals."""
        for world in self.spares.values():
            world.close()

    def _next_start(self, place: Place) -> Array:
        """Only the random numbers go on from the episode before."""
        last = self.worlds[place]
        if last is not self.spares[place] and (world := self._clone(place, last)):
            self.worlds[place] = world
        return super()._next_start(place)

    def _first(self, place: Place) -> Place:
        assert self.training is not None
        return (place[0], 0)[: self.training.episode.steps.ndim]

    def _clone(self, place: Place, last: World | None = None) -> World | None:
        if self.training is None or not self.hosted.clones:
            return None
        try:
            world = clone(self.training.worlds[self._first(place)], self.spares[place], last)
        except Exception:  # since it was probed, it has come to hold something like an open file
            return None
        world.freeze_statistics()
        return world

    def _made_again(self, place: Place, actions: Array) -> World:
        self.spares[place].close()
        self.spares[place] = world = self.hosted.problem.make(self.seeds[place[0]])
        if self.training is not None:
            run, *which = first = self._first(place)
            taken = actions[run][: self.training.episode.steps[first], *which]
            _repeat(world, world.reset(self.seeds[run]), taken)
            world.freeze_statistics()
        return world
