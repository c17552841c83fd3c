"""Step the outside environments of a batch of runs, in turn with its engine."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import one_line
from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.engines.base import Engine
from td_deep.engines.phases import Step
from td_deep.problems.cloning import clone
from td_deep.problems.hosted import Gymnasium, Hosted
from td_deep.problems.worlds import World, borrowing_generators

Place = tuple[int, ...]  # a run, and which of its environments if it has several


class Host:
    """An environment for each episode under way. It resets them, so no last observation is lost."""

    def __init__(
        self, problem: Gymnasium, seeds: Sequence[int], episode: Any, errors: dict[int, str]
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
        episode, host_step = self.episode, self.episode.env_state
        for place, world in self.worlds.items():
            if episode.steps[place] == self.sent[place] and place[0] not in self.errors:
                try:
                    seen, host_step.reward[place], terminated, truncated = world.step(episode.action[place])
                    host_step.observation[place] = seen
                    host_step.terminated[place], host_step.truncated[place] = terminated, truncated
                    if terminated or truncated or episode.age[place] + 1 >= cap:
                        host_step.next_start[place] = self._next_start(place)
                except Exception as error:
                    self.errors[place[0]] = one_line(error)
                self.sent[place] += 1

    def replay(self, actions: Array) -> None:
        """Brings each environment to where its run's state says it is, by `actions` [runs, time, ...]."""
        episode = self.episode
        for place, world in self.worlds.items():
            self.sent[place] = int(episode.steps[place])
            with self._blaming(place):
                taken = actions[place[0], : self.sent[place], *place[1:]]
                seen, endings = _repeat(world, self._reset(place, 0), taken)
                if endings != episode.number[place] or (seen != episode.observation[place]).any():
                    raise ValueError("the environment did not repeat itself under the same actions")

    def close(self) -> None:
        for world in self.worlds.values():
            world.env.close()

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
                self.worlds[place] = self._clone(place) or self._made_again(place, actions)
                self.episode.observation[place] = self._reset(place, purposes[place[0]])

    def close(self) -> None:
        """Not the clones, which may share files with their originals."""
        for world in self.spares.values():
            world.env.close()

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
        self.spares[place].env.close()
        self.spares[place] = world = self.hosted.problem.make(self.seeds[place[0]])
        if self.training is not None:
            run, *which = first = self._first(place)
            taken = actions[run][: self.training.episode.steps[first], *which]
            _repeat(world, world.reset(self.seeds[run]), taken)
            world.freeze_statistics()
        return world


class Hosting:
    """Stands in for `engine.advance`: the host steps just before each phase that reads a `HostStep`."""

    def __init__(self, engine: Engine, blueprint: Blueprint, hosted: Hosted, seeds: list[int]) -> None:
        self.engine, self.hosted, self.seeds = engine, hosted, seeds
        self.evaluator = blueprint.run.evaluator
        self.errors: dict[int, str] = {}
        self.state, self.evaluation = tree_map(
            lambda leaf: leaf.numpy(), (engine.run_state.agent, engine.run_state.evaluation)
        )
        self.training: Host | None = None
        self.evaluation_host: EvaluationHost | None = None
        action: Any = self.state.episode.action
        space = blueprint.task.environment.actions
        kind = np.min_scalar_type(space) if isinstance(space, int) else action.dtype
        self.actions, self.count = np.zeros((len(seeds), 1024, *action.shape[1:]), kind), 0
        if blueprint.task.dataset is None and not blueprint.settings.expected:
            with borrowing_generators():
                self.training = Host(hosted.problem, seeds, self.state.episode, self.errors)
                self.training.begin()

    @classmethod
    def of(cls, engine: Engine, members: Sequence[tuple[Blueprint, int]]) -> Self | None:
        first = members[0][0]
        if not isinstance(environment := first.task.environment, Hosted):
            return None
        return cls(engine, first, environment, [seed for _, seed in members])

    def advance(self, steps: Sequence[Step]) -> None:
        waiting: list[Step] = []
        with borrowing_generators():
            for step in steps:
                done = 0
                for index, phase in enumerate(step):
                    if phase in ("collect", "evaluation_step", "begin_evaluation"):
                        stop = index + (phase == "begin_evaluation")
                        self._flush(waiting, step[done:stop])
                        done = stop
                        getattr(self, f"_{phase}")()
                waiting.append(step[done:])
            self._flush(waiting, ())

    def history(self) -> dict[str, Array]:
        """All that `restore` needs beside the runs' state, as arrays [runs, ...]."""
        return {"actions": self.actions[:, : self.count].copy()}

    def restore(self, history: Mapping[str, Array]) -> None:
        """After the runs' state has been put back."""
        if self.training is not None:
            self.count = int(self.state.episode.steps.max())
            self.actions = history["actions"].astype(self.actions.dtype)
            with borrowing_generators():
                self.training.replay(self.actions)

    def close(self) -> None:
        for host in filter(None, (self.training, self.evaluation_host)):
            host.close()

    def _flush(self, waiting: list[Step], last: Step) -> None:
        if len(waiting) == 1:  # the usual case: the rest of one step and the start of the next, in one call
            waiting[:], last = [], waiting[0] + last
        if steps := list(filter(None, (*waiting, last))):
            self.engine.advance(steps)
        waiting.clear()

    def _collect(self) -> None:
        assert self.training is not None
        if self.count >= self.actions.shape[1]:
            room = np.zeros_like(
                self.actions, shape=(len(self.seeds), self.count + 1, *self.actions.shape[2:])
            )
            self.actions = np.concatenate([self.actions, room], axis=1)
        episode, runs = self.state.episode, len(self.seeds)
        self.actions[np.arange(runs), episode.steps.reshape(runs, -1)[:, 0]] = episode.action
        self.count += 1
        self.training.step()

    def _begin_evaluation(self) -> None:
        assert self.evaluation is not None
        self.evaluation_host = self.evaluation_host or EvaluationHost(
            self.hosted, self.seeds, self.evaluation.episode, self.errors, self.training
        )
        self.evaluation_host.begin_evaluation((1 + self.state.updates).tolist(), self.actions)

    def _evaluation_step(self) -> None:
        assert self.evaluation_host is not None
        assert self.evaluator is not None
        self.evaluation_host.step(self.evaluator.cap)
