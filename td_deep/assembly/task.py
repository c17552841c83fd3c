"""A problem, made ready: its environment, and its model and dataset where it has them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.core.errors import InputError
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
        environment = tensorize(self.environment, self.dtype)
        zero = torch.tensor(0)
        return environment.observe(environment.reset(Random(zero, "example", zero, self.dtype)))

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


def prepare_task(problem: Any, dataset_path: str | None, dtype: torch.dtype) -> Task:
    dataset = None if dataset_path is None else read_dataset(dataset_path)
    model: FiniteModel | None = None
    environment: Environment
    if isinstance(problem, DatasetOnly):
        if dataset is None:
            raise InputError("replay.path: problem=dataset needs replay=offline and the path of the data")
        return Task(_recorded(dataset, problem, dtype), None, dataset, dtype)
    if isinstance(problem, FiniteProblem):
        model = problem.model()
        environment = Simulator.of(model, dtype)
    elif isinstance(problem, Gymnasium):
        environment, model = problem.describe()
    else:
        environment = problem
        for name in ("actions", "max_reward"):
            if not isinstance(getattr(problem, name, None), int | float):
                raise InputError(f"problem: {type(problem).__name__} must define the number `{name}`")
    task = Task(environment, model, dataset, dtype)
    try:
        shape = tuple(task.observation.shape)
    except Exception as error:
        raise InputError(f"problem: its reset fails: {type(error).__name__}: {error}") from error
    if dataset is not None:
        dataset.check_against(environment.actions, shape, None if model is None else model.states)
        if environment.actions > 1 and not dataset.has_actions:
            raise InputError(f"{dataset.source}: has no action column, but the problem has actions")
    return task


def _recorded(dataset: Dataset, problem: DatasetOnly, dtype: torch.dtype) -> Recorded:
    seen = dataset.observations
    mean, scale = (seen.mean(0, np.float64), seen.std(0, np.float64)) if problem.standardize else (0.0, 1.0)
    ends = np.flatnonzero(dataset.terminated | dataset.truncated)
    return Recorded(
        actions=int(dataset.actions.max()) + 1,
        max_reward=float(np.abs(dataset.rewards).max()),
        time_limit=int(np.diff(ends, prepend=-1).max()),
        first=torch.tensor(seen[0], dtype=dtype if seen.dtype.itemsize > 1 else None),
        mean=torch.tensor(
            np.where(scale == 0, mean - 1, mean), dtype=dtype
        ),  # a constant column stays a bias
        scale=torch.tensor(np.where(scale == 0, 1, scale), dtype=dtype),
    )
