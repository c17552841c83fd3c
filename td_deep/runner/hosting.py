"""Step the outside environments of a batch of runs, in turn with its engine."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from td_deep.agent.actor import Episode
from td_deep.assembly.assembler import Blueprint
from td_deep.compiler.transfers import read, write
from td_deep.core.model import Array
from td_deep.core.trees import flatten, unflatten
from td_deep.engines.base import Engine
from td_deep.engines.phases import Step
from td_deep.problems.hosted import Hosted
from td_deep.problems.worlds import borrowing_generators
from td_deep.runner.hosts import EvaluationHost, Host


class Mirror:
    """The runs' episodes as arrays: on a CPU views of their state, and for a GPU a copy on the host."""

    def __init__(self, episode: Episode) -> None:
        self.tensors, self.is_view = episode, episode.steps.device.type == "cpu"
        self.arrays: Any = unflatten(episode, read(flatten(episode)))

    def fetch(self, *fields: str) -> None:
        if not self.is_view:
            for name, array in read({name: getattr(self.tensors, name) for name in fields}).items():
                getattr(self.arrays, name)[...] = array

    def send(self, field: str) -> None:
        if not self.is_view:
            tensors, arrays = getattr(self.tensors, field), getattr(self.arrays, field)
            pairs = (
                [(tensors, arrays)]
                if isinstance(tensors, torch.Tensor)
                else zip(tensors, arrays, strict=True)
            )
            write([pair for pair in pairs if pair[0] is not None])


class Hosting:
    """Stands in for `engine.advance`: the host steps just before each phase that reads a `HostStep`."""

    def __init__(self, engine: Engine, blueprint: Blueprint, hosted: Hosted, seeds: list[int]) -> None:
        self.engine, self.hosted, self.seeds = engine, hosted, seeds
        self.evaluator = blueprint.run.evaluator
        self.errors: dict[int, str] = {}
        engine.runs_ahead = False  # it waits for the environments at every step
        state, evaluation, self.updates = (
            engine.run_state.agent,
            engine.run_state.evaluation,
            engine.run_state.agent.updates,
        )
        self.episodes, self.evaluated = Mirror(state.episode), evaluation and Mirror(evaluation.episode)
        self.training: Host | None = None
        self.evaluation_host: EvaluationHost | None = None
        action = self.episodes.arrays.action
        space = blueprint.task.environment.actions
        kind = np.min_scalar_type(space) if isinstance(space, int) else action.dtype
        self.actions, self.count = np.zeros((len(seeds), 1024, *action.shape[1:]), kind), 0
        if blueprint.task.dataset is None and not blueprint.settings.expected:
            with borrowing_generators():
                self.training = Host(hosted.problem, seeds, self.episodes.arrays, self.errors)
                self.training.begin()
            self.episodes.send("observation")
        self.keeps_actions = self.training is None or not self.training.saves_state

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
        if self.training is None or self.keeps_actions:
            return {"actions": self.actions[:, : self.count].copy()}
        return {"saved": self.training.saved()}

    def restore(self, history: Mapping[str, Array]) -> None:
        """After the runs' state has been put back."""
        if self.training is None:
            return
        self.episodes.fetch("steps", "number", "observation")
        if not self.keeps_actions:
            self.training.restore(history["saved"])
            return
        self.count = int(self.episodes.arrays.steps.max())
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
        self.episodes.fetch("action", "steps", "age")
        if self.keeps_actions:
            self._keep_actions()
        self.training.step()
        self.episodes.send("env_state")

    def _keep_actions(self) -> None:
        if self.count >= self.actions.shape[1]:
            room = np.zeros_like(
                self.actions, shape=(len(self.seeds), self.count + 1, *self.actions.shape[2:])
            )
            self.actions = np.concatenate([self.actions, room], axis=1)
        episode, runs = self.episodes.arrays, len(self.seeds)
        self.actions[np.arange(runs), episode.steps.reshape(runs, -1)[:, 0]] = episode.action
        self.count += 1

    def _begin_evaluation(self) -> None:
        assert self.evaluated is not None
        self.evaluated.fetch("steps")
        self.episodes.fetch("steps")
        self.evaluation_host = self.evaluation_host or EvaluationHost(
            self.hosted, self.seeds, self.evaluated.arrays, self.errors, self.training
        )
        self.evaluation_host.begin_evaluation((1 + self.updates).tolist(), self.actions)
        self.evaluated.send("observation")

    def _evaluation_step(self) -> None:
        assert self.evaluated is not None
        assert self.evaluation_host is not None
        assert self.evaluator is not None
        self.evaluated.fetch("action", "steps", "age")
        self.evaluation_host.step(self.evaluator.cap)
        self.evaluated.send("env_state")
