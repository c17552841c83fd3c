"""A problem, made ready: its environment, and its model and dataset where it has them."""

import functools
import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.actor import Actor
from td_deep.agent.replay.choices import Offline
from td_deep.assembly.modules import is_foreign
from td_deep.assembly.settings import Settings
from td_deep.core.actions import Box
from td_deep.core.errors import InputError, one_line
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.trees import tensorize
from td_deep.inputs.columns import Known
from td_deep.inputs.dataset import Dataset, read_dataset
from td_deep.inputs.limits import check_limit
from td_deep.problems.base import Environment, FiniteProblem
from td_deep.problems.encoding import Encoding
from td_deep.problems.hosted import Hosted, Origin, OutsideProblem
from td_deep.problems.recorded import DatasetOnly, Recorded
from td_deep.problems.simulator import Simulator

MOST_STATES = 10**6  # of a table that no model describes
NO_ORIGIN = Origin()


@dataclass(frozen=True, eq=False)
class Task:
    environment: Environment
    model: FiniteModel | None
    dataset: Dataset | None
    dtype: torch.dtype
    origin: Origin = NO_ORIGIN
    files: frozenset[Path] = frozenset()  # that `problem.files` lists
    notes: tuple[str, ...] = ()
    held_out: Dataset | None = None  # episodes of the file that are not in `dataset`

    @property
    def states(self) -> int | None:
        """How many there are, where an observation is a state's number."""
        if self.model is not None:
            return self.model.states
        return self.environment.states if isinstance(self.environment, Hosted | Recorded) else None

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


class _Needs(NamedTuple):
    """All that a task depends on."""

    problem: Any
    path: str | None
    columns: dict[str, Any]
    held_out: float
    clip_actions: bool
    continuous: bool | None  # whether the rule acts by continuous actions; None if it does not act
    dtype: torch.dtype
    centered: bool = False
    tabular: bool = False
    as_image: bool = False
    raw_pixels: bool = False


def task_key(settings: Settings) -> _Needs:
    problem, network, rule, path = settings.problem, settings.network, settings.rule, settings.dataset
    replay = settings.offline or Offline()
    for key in ("columns", "held_out", "clip_actions"):
        if getattr(replay, key) and path is None:
            raise InputError(f"replay.{key}: is for a dataset, so set replay.path")
    continuous = rule.continuous if path is not None and rule.control else None
    needs = _Needs(
        problem, path, replay.columns, replay.held_out, replay.clip_actions, continuous, settings.dtype
    )
    as_image = network.reads_images
    if isinstance(problem, DatasetOnly):
        # Centered inputs would leave a network with no bias unable to fit the values' mean.
        return needs._replace(centered=network.deep, tabular=network.reads_state_index, as_image=as_image)
    if isinstance(problem, OutsideProblem):  # a user's own module scales its inputs as it sees fit
        return needs._replace(as_image=as_image, raw_pixels=network.scales_inputs)
    return needs


def prepare_task(settings: Settings) -> Task:
    needs = task_key(settings)
    if isinstance(needs.problem, DatasetOnly):
        if needs.path is None:
            raise InputError("replay.path: problem=dataset needs replay=offline and the path of the data")
        dataset = read_dataset(needs.path, needs.columns, needs.continuous)
        task = Task(_recorded(dataset, needs), None, dataset, needs.dtype)
    else:
        task = _simulated(needs)
        if needs.path is None:
            return task
        continuous = isinstance(task.environment.actions, Box)
        dataset = read_dataset(needs.path, needs.columns, continuous, known_of(task.environment))
    if needs.clip_actions and isinstance(box := task.environment.actions, Box):
        dataset = dataset.clipped(box.low, box.high)
    dataset.check_against(task.environment.actions, task.observation.shape, task.states)
    if not dataset.has_actions and (task.environment.actions != 1 or needs.continuous):
        raise InputError(f"{dataset.source}: has no action column, but the problem has actions")
    dataset, held_out = dataset.split(needs.held_out) if needs.held_out else (dataset, None)
    return replace(task, dataset=dataset, held_out=held_out, notes=(*task.notes, dataset.summary))


def known_of(environment: Environment) -> Known:
    limit = None if environment.time_limit is None else int(environment.time_limit)
    if not isinstance(environment, Hosted):
        return Known(limit)
    return Known(limit, environment.first_state, environment.first_action, environment.input_names)


def _simulated(needs: _Needs) -> Task:
    problem, dtype = needs.problem, needs.dtype
    if isinstance(problem, FiniteProblem):
        model = _model_of(problem)
        task = Task(Simulator.of(model, dtype), model, None, dtype)
    elif isinstance(problem, OutsideProblem):
        hosted, table, origin, notes = problem.describe(dtype, not needs.raw_pixels, needs.as_image)
        check_limit("problem.id", hosted.states or 0, "states", MOST_STATES)
        task = Task(hosted, table, None, dtype, origin, _files(getattr(problem, "files", ())), tuple(notes))
    else:
        for name, kind, least in (("actions", int | Box, 1), ("max_reward", int | float, 0)):
            value = getattr(problem, name, None)
            if not (isinstance(value, kind) and (isinstance(value, Box) or value >= least)):
                raise InputError(
                    f"problem: {type(problem).__name__} must define `{name}`, a number from {least}"
                )
        bound = problem.value_bound
        if not (bound is None or (isinstance(bound, int | float) and 0 < bound < math.inf)):
            raise InputError(f"problem: its `value_bound` must be a positive number or None, not {bound!r}")
        task = Task(problem, None, None, dtype)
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
    return task


def _files(names: tuple[str, ...]) -> frozenset[Path]:
    paths = [Path(name).expanduser() for name in names]
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"problem.files: there is no {absent[0]}")
    return frozenset(file.resolve() for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def _model_of(problem: FiniteProblem) -> FiniteModel:
    try:
        model = problem.model()
        again = problem.model() if is_foreign(type(problem)) else model
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"problem: its model() fails: {one_line(error)}") from error
    if not isinstance(model, FiniteModel):
        raise InputError("problem: its model() must return FiniteModel.build(...)")
    for name in (field.name for field in fields(model) if again is not model):
        if not np.array_equal(getattr(model, name), getattr(again, name)):
            raise InputError(
                f"problem: its model() gives other {name} each time; draw them from "
                "np.random.default_rng(seed), with the seed as a setting"
            )
    for name in ("transitions", "start", "target_policy", "behavior_policy"):
        if (table := getattr(model, name)) is not None:
            fine = np.isclose(table.sum(-1), 1) & (table >= 0).all(-1)
            if not (fine if name == "start" else fine[~model.terminal]).all():
                raise InputError(f"problem: its {name} must be probabilities that sum to 1")
    return model


def _longest(dataset: Dataset) -> int:
    return int(np.diff(np.flatnonzero(dataset.terminated | dataset.truncated), prepend=-1).max())


def _recorded(dataset: Dataset, needs: _Needs) -> Recorded:
    seen, dtype, states = dataset.observations, needs.dtype, dataset.states
    if needs.tabular and states is None:
        states = int(np.clip(max(seen.max(), dataset.next_observations.max()) + 1, 1, MOST_STATES))
    mean, scale = np.zeros(()), np.ones(())
    if needs.problem.standardize and states is None:
        # A constant column stays a bias.
        mean = np.where(needs.centered & (seen.min(0) < seen.max(0)), seen.mean(0, np.float64), 0)
        scale = np.sqrt(seen.var(0, np.float64) + (seen.mean(0, np.float64) - mean) ** 2)
    check_limit(dataset.source, states or 0, "states", MOST_STATES)
    mean_and_scale = (torch.tensor(each, dtype=dtype) for each in (mean, np.where(scale == 0, 1, scale)))
    compact = seen.dtype in (np.uint8, np.bool_)
    # Shuffled rows, and episodes that were cut, are parts of longer episodes than any that is seen whole.
    steps_per_ending = len(seen) // max(int(dataset.terminated.sum()), 1)
    return Recorded(
        actions=_actions(dataset, needs.problem),
        max_reward=float(np.abs(dataset.rewards).max()),
        time_limit=max(_longest(dataset), steps_per_ending),
        first=torch.tensor(0) if states else torch.tensor(seen[0], dtype=None if compact else dtype),
        encoding=Encoding(states, next(mean_and_scale), next(mean_and_scale), needs.as_image),
    )


def _actions(dataset: Dataset, problem: DatasetOnly) -> Any:
    taken, declared = dataset.actions, dataset.action_space
    if taken.ndim == 1:
        return declared or int(taken.max()) + 1
    if problem.action_range is not None:
        return Box(*(np.full(taken.shape[1], limit) for limit in problem.action_range))
    low, high = (
        declared
        if isinstance(declared, tuple) and np.isfinite(declared).all()
        else (taken.min(0), taken.max(0))
    )
    if (low == high).any():
        raise InputError(f"{dataset.source}: an action never varies, so set problem.action_range=[LOW,HIGH]")
    return Box(low, high)
