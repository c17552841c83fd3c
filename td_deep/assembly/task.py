"""A problem, made ready: its environment, and its model and dataset where it has them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.actor import Actor
from td_deep.core.errors import InputError, one_line
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.trees import tensorize
from td_deep.inputs.dataset import Dataset, read_dataset
from td_deep.problems.base import Environment, FiniteProblem
from td_deep.problems.hosted import Gymnasium
from td_deep.problems.recorded import DatasetOnly, Recorded
from td_deep.problems.simulator import Simulator


@dataclass(frozen=True, eq=False)
class Task:
    environment: Environment
    model: FiniteModel | None
    dataset: Dataset | None
    dtype: torch.dtype

    @functools.cached_property
    def observation(self) -> Tensor:
        """One first observation, for its shape and type."""
        zero = torch.tensor(0)
        actor = Actor(tensorize(self.environment, self.dtype))
        return actor.begin(Random(zero, "example", zero, self.dtype), zero).observation

    @functools.cached_property
    def longest_recording(self) -> int | None:
        return None if self.dataset is None else _longest(self.dataset)

    @functools.cached_property
    def features(self) -> Tensor | None:
        return None if self.model is None else torch.tensor(self.model.features, dtype=self.dtype)

    @functools.cached_property
    def input_shape(self) -> tuple[int, ...]:
        if self.model is not None:
            return self.model.features.shape[1:]
        return tuple(
            tensorize(self.environment, self.dtype).encode(self.observation[None], self.dtype).shape[1:]
        )


def prepare_task(problem: Any, dataset_path: str | None, centered: bool, dtype: torch.dtype) -> Task:
    dataset = None if dataset_path is None else read_dataset(dataset_path)
    model: FiniteModel | None = None
    environment: Environment
    if isinstance(problem, DatasetOnly):
        if dataset is None:
            raise InputError("replay.path: problem=dataset needs replay=offline and the path of the data")
        return Task(_recorded(dataset, problem, centered, dtype), None, dataset, dtype)
    if isinstance(problem, FiniteProblem):
        model = _model_of(problem)
        environment = Simulator.of(model, dtype)
    elif isinstance(problem, Gymnasium):
        environment, model = problem.describe()
    else:
        environment = problem
        for name, kind, least in (("actions", int, 1), ("max_reward", (int, float), 0)):
            if not (isinstance(value := getattr(problem, name, None), kind) and value >= least):
                raise InputError(
                    f"problem: {type(problem).__name__} must define `{name}`, a number from {least}"
                )
    task = Task(environment, model, dataset, dtype)
    try:
        observation = task.observation
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"problem: its reset fails: {one_line(error)}") from error
    if not isinstance(observation, Tensor):
        raise InputError(
            "problem: its state is not one tensor, so it must define observe(state), which gives one"
        )
    if dataset is not None:
        dataset.check_against(environment.actions, observation.shape, None if model is None else model.states)
        if environment.actions > 1 and not dataset.has_actions:
            raise InputError(f"{dataset.source}: has no action column, but the problem has actions")
    return task


def _model_of(problem: FiniteProblem) -> FiniteModel:
    try:
        model = problem.model()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"problem: its model() fails: {one_line(error)}") from error
    if not isinstance(model, FiniteModel):
        raise InputError("problem: its model() must return FiniteModel.build(...)")
    for name in ("transitions", "start", "target_policy", "behavior_policy"):
        if (table := getattr(model, name)) is not None:
            fine = np.isclose(table.sum(-1), 1) & (table >= 0).all(-1)
            if not (fine if name == "start" else fine[~model.terminal]).all():
                raise InputError(f"problem: its {name} must be probabilities that sum to 1")
    return model


def _longest(dataset: Dataset) -> int:
    return int(np.diff(np.flatnonzero(dataset.terminated | dataset.truncated), prepend=-1).max())


def _recorded(dataset: Dataset, problem: DatasetOnly, centered: bool, dtype: torch.dtype) -> Recorded:
    seen = dataset.observations
    mean, scale = np.zeros(()), np.ones(())
    if problem.standardize:
        # A constant column stays a bias.
        mean = np.where(centered & (seen.min(0) < seen.max(0)), seen.mean(0, np.float64), 0)
        scale = np.sqrt(seen.var(0, np.float64) + (seen.mean(0, np.float64) - mean) ** 2)
    # Shuffled rows, and episodes that were cut, are parts of longer episodes than any that is seen whole.
    steps_per_ending = len(seen) // max(int(dataset.terminated.sum()), 1)
    return Recorded(
        actions=int(dataset.actions.max()) + 1,
        max_reward=float(np.abs(dataset.rewards).max()),
        time_limit=max(_longest(dataset), steps_per_ending),
        first=torch.tensor(seen[0], dtype=dtype if seen.dtype.itemsize > 1 else None),
        mean=torch.tensor(mean, dtype=dtype),
        scale=torch.tensor(np.where(scale == 0, 1, scale), dtype=dtype),
    )
