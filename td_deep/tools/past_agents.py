"""A stored run at any step, computed again from its nearest stored state."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from td_deep.agent.state import AgentState
from td_deep.assembly.assembler import Blueprint
from td_deep.assembly.exporting import as_columns
from td_deep.assembly.task import known_of
from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.inputs.writing import dataset_bytes
from td_deep.results.records import Series
from td_deep.results.results import Results
from td_deep.results.storage import write_file
from td_deep.runner import branching
from td_deep.runner.building import Builder
from td_deep.runner.checkpoints import Checkpoints
from td_deep.runner.local import speaker
from td_deep.runner.loop import open_runner
from td_deep.runner.options import Options
from td_deep.runner.plan import make_packs
from td_deep.runner.restoring import Unrepeatable, in_use
from td_deep.tools.repeating import CHECKED, require_as_logged, require_same_sources, route_of, trusted_run
from td_deep.views.publishing import PublishedFolder


def _arrays(tree: Any) -> Any:
    return tree_map(lambda leaf: leaf.numpy(), tree)


@dataclass(frozen=True, repr=False)
class PastAgent:
    """A run at one step. Everything is in NumPy arrays but `state`, which holds all of it as tensors."""

    run_id: str
    step: int  # as asked for, or the last one if the run ended sooner
    state: AgentState
    _blueprint: Blueprint

    def __repr__(self) -> str:
        return f"PastAgent({self.run_id} at step {self.step:,}, after {self.updates:,} updates)"

    @property
    def updates(self) -> int:
        return int(self.state.updates)

    @property
    def weights(self) -> dict[str, Array]:
        return dict(_arrays(self.state.weights))

    @property
    def target_weights(self) -> dict[str, Array]:
        return dict(_arrays(self.state.target_weights))

    @property
    def optimizer(self) -> Any:
        return _arrays(self.state.optimizer)

    @property
    def rule(self) -> Any:
        return _arrays(self.state.rule)

    @property
    def extras(self) -> Any:
        """The rule's other networks, such as an actor, by name."""
        return _arrays(self.state.extras)

    @property
    def replay(self) -> dict[str, Array]:
        """The stored transitions by field, oldest first; or a dataset's. Empty under expected updates.

        They are in the problem's units, and are the columns of a dataset.
        """
        agent, task = self._blueprint.run.agent, self._blueprint.task
        if (contents := getattr(self.state.memory, "contents", None)) is not None:
            written, capacity = int(contents.written), len(contents.steps.reward)
            order = torch.arange(max(written - capacity, 0), written)
            steps = agent.source.ring.stored(contents, order)  # type: ignore[attr-defined]
        elif (steps := getattr(agent.source, "steps", None)) is not None:
            order = torch.arange(len(steps.reward))
        else:
            return {}
        return as_columns(steps, order.numpy() % agent.actor.envs, task)

    def write_dataset(self, path: str | os.PathLike[str]) -> None:
        """`replay` as a file for `replay.path`: .npz, .hdf5, .parquet or .csv."""
        if not len((columns := self.replay).get("reward", ())):
            raise InputError(f"{self.run_id}: has no stored steps at step {self.step:,}")
        file = Path(path).expanduser()
        write_file(file, dataset_bytes(columns, file), key="path")

    def values(
        self, observations: ArrayLike, actions: ArrayLike | None = None, target: bool = False
    ) -> Array:
        """[..., actions], or [..., 1] for state values and for the value of continuous `actions`.

        Observations are raw: as the problem or its file gives them, or state numbers in a finite problem.
        """
        agent = self._blueprint.run.agent
        if actions is not None and not agent.network.reads_action:
            raise InputError("actions: these are discrete, so each has a column of the values")
        state = self.state._replace(weights=self.state.target_weights) if target else self.state
        chosen = None if actions is None else torch.tensor(np.asarray(actions), dtype=agent.gamma.dtype)
        return agent.values(state, self._observed(observations), chosen).numpy()

    def greedy(self, observations: ArrayLike) -> Array:
        if not self._blueprint.settings.rule.control:
            raise InputError("rule: it only predicts, so it has no greedy actions")
        first = known_of(self._blueprint.task.environment).first_action
        return self._blueprint.run.agent.greedy(self.state, self._observed(observations)).numpy() + first

    def _observed(self, observations: ArrayLike) -> torch.Tensor:
        example, given = self._blueprint.task.observation, torch.tensor(np.asarray(observations))
        if given.shape[given.ndim - example.ndim :] != example.shape:
            raise InputError(
                f"observations: each has shape {list(example.shape)}, but these are {list(given.shape)}"
            )
        if not example.is_floating_point() and (given != given.to(example.dtype)).any():
            raise InputError(f"observations: must be whole numbers that fit {example.dtype}")
        if (states := self._blueprint.task.states) is None:
            return given.to(example.dtype)
        first = known_of(self._blueprint.task.environment).first_state
        if ((given < first) | (given >= first + states)).any():
            raise InputError(f"observations: states are numbered from {first} to {first + states - 1}")
        return given.to(example.dtype) - first


def agent_at(results: Results, run_id: str, step: int | None, check: bool, allow_code: bool) -> PastAgent:
    [agent] = agents_at(results, run_id, [step], check, allow_code)
    return agent


def agents_at(
    results: Results, run_id: str, asked: Sequence[int | None], check: bool, allow_code: bool
) -> Iterator[PastAgent]:
    """In one pass, in the order of their steps. The check comes after the last, so read them all."""
    run, builder = trusted_run(results, run_id, allow_code), Builder()
    config, last = results.conditions[run.row["condition"]].config, run.row["followed_to"]
    steps = [run.row["steps"] if step is None else step for step in asked]
    first = config["parent"]["step"] if "parent" in config else 0
    for step in steps:
        if not (isinstance(step, int | np.integer) and first <= step <= last):
            raise InputError(f"step: should be a whole number from {first:,} to {last:,}, not {step!r}")
    blueprint, latest = builder.build(config), max(steps)
    require_same_sources(blueprint, results.conditions[run.row["condition"]].sources, check)
    if latest > run.row["steps"]:
        blueprint = builder.longer(blueprint.condition, -(-int(latest) // run.row["steps"]))
    options = Options(device="cpu", route=route_of(run))
    [pack], _ = make_packs({run_id: (blueprint, run.row["seed"])}, options, {})
    points = run.pack.array("points", "curves")
    # What a branch has logged at the step where it begins is its parent's.
    logged = int(points[np.searchsorted(points[:-1], latest + (latest == first and "parent" in config))])
    stops = sorted({*steps, *[logged] * check})
    folder, quiet = PublishedFolder(results.path), speaker(replace(options, quiet=True)).print
    with open_runner(pack, options, quiet) as runner:
        checkpoints = Checkpoints(runner, folder, options)
        try:
            branching.take_up(checkpoints, folder.states(), stops[0], quiet)
        except Unrepeatable as reason:
            raise InputError(f"{run_id}: cannot be computed again, since {reason}") from None
        for point in stops:
            runner.advance_to(point)
            if runner.errors:
                raise InputError(f"{run_id}: cannot be computed again: {runner.errors[0]}")
            if point in steps:
                state = tree_map(lambda leaf: leaf[0].clone(), in_use(runner).agent)
                reached = min(int(point), int(state.step) + blueprint.timetable.envs - 1)
                yield PastAgent(run_id, reached, state, blueprint)
            if point == logged and check:
                runner.measure()
                found = {name: runner.views.stats.metrics[name].numpy()[:, None] for name in CHECKED}
                require_as_logged(run, Series(np.array([logged]), found), "check=False gives it all the same")
