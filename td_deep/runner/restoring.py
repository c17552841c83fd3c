"""A runner's state as arrays, and back. In a branch, what the parent lacks starts fresh."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from td_deep.compiler.program import LARGE_BYTES
from td_deep.core.model import Array
from td_deep.core.trees import flatten, paths_of
from td_deep.engines.phases import RunState
from td_deep.results.states import Start
from td_deep.runner.loop import Runner

Shapes = Mapping[str, tuple[int, ...]]  # of one run's tensors, by path


class Unrepeatable(Exception):
    """An outside environment could not be brought to where a stored state left it."""


def _unsaved(state: RunState) -> Any:
    return state.evaluation, state.sample, state.stats.stopped


def _optional(state: RunState) -> Any:
    """Older states lack some of these, and a branch may log other metrics."""
    return state.stats, [network.optimizer_start for network in state.agent.networks.values()]


def fresh_paths(state: RunState, own: Shapes, stored: Shapes, is_branch: bool) -> tuple[set[str], list[str]]:
    """The paths that keep their first values, and those that the stored state neither gives nor may lack.

    Replay that was cut to a shorter or longer run's length fits, since its end is still empty.
    """
    memory, fresh = paths_of(state, lambda each: each.agent.memory), paths_of(state, _unsaved)
    fresh |= paths_of(state, _optional) - stored.keys()
    odd = {p for p in own if p not in stored or stored[p][p in memory :] != own[p][p in memory :]} - fresh
    if is_branch:
        for name in state.agent.component_states():
            whole = paths_of(state, lambda each: each.agent.component_states()[name])  # noqa: B023
            fresh |= whole if whole & odd else set()
        tensors = paths_of(state, lambda each: [network.tensors for network in each.agent.networks.values()])
        # A network may gain tensors. One that has also lost some may only have renamed them.
        places = {path.rpartition("/")[0] for path in tensors}
        if not any(path.rpartition("/")[0] in places for path in stored.keys() - own.keys()):
            fresh |= tensors - stored.keys()
    return fresh, [path for path in own if path in odd - fresh]


def in_use(runner: Runner) -> RunState:
    """Views of the runs' state, without what is still blank of a large replay."""
    agent, steps = runner.views.agent, runner.step + runner.timetable.offline_steps + runner.timetable.envs
    return runner.views._replace(
        agent=agent._replace(memory=runner.run.agent.source.in_use(agent.memory, steps))
    )


def arrays(runner: Runner, rows: Iterable[int] | None = None) -> Iterator[tuple[str, Array]]:
    """One at a time, so that no second copy of the whole state is made."""
    chosen, unsaved = slice(None) if rows is None else list(rows), runner.engine.paths(_unsaved)
    for path, leaf in flatten(in_use(runner)).items():
        if path not in unsaved:
            yield f"state{path}", leaf[chosen].numpy(force=True)
    for name, array in (runner.hosting.history() if runner.hosting else {}).items():
        yield f"host/{name}", array[chosen]
    errors = runner.errors
    yield "errors", np.array([errors.get(run, "") for run in range(runner.engine.count)])[chosen]


def restore(runner: Runner, start: Start) -> bool:
    """Whether the stored state fits. If not, nothing has changed."""
    engine, views = runner.engine, runner.views
    parent = runner.pack.first.condition.config.get("parent")
    is_branch = parent is not None and start.step == parent["step"]
    own, fresh = {path: tuple(leaf.shape[1:]) for path, leaf in engine.state.items()}, set[str]()
    for file in start.files:
        stored = {name.removeprefix("state"): shape[1:] for name, shape in file.shapes().items()}
        unread, unfit = fresh_paths(views, own, stored, is_branch)
        if unfit:
            return False
        fresh |= unread
    own_bound = views.stats.track.bound.clone()
    for path, leaf in engine.state.items():
        if path in engine.memory_paths and leaf[0].nbytes >= LARGE_BYTES:
            for run, (file, row) in enumerate(start.places):
                file.row_into(f"state{path}", row, functools.partial(_put, leaf[run]))
        elif path not in fresh:
            saved = torch.from_numpy(start.gather(f"state{path}"))
            common = tuple(map(slice, map(min, saved.shape, leaf.shape)))
            leaf[common] = saved[common].to(leaf.device)
    views.stats.track.bound.copy_(views.stats.track.bound.maximum(own_bound))  # a branch may allow more
    if is_branch:
        _begin_branch(runner, fresh)
    engine.errors = {run: str(error) for run, error in enumerate(start.gather("errors")) if error}
    runner.step = start.step
    if runner.hosting is not None:
        names = [name for name in start.files[0].shapes() if name.startswith("host/")]
        runner.hosting.restore({name.removeprefix("host/"): start.gather(name) for name in names})
        if unrepeated := runner.hosting.errors.keys() - engine.errors.keys():
            raise Unrepeatable(runner.hosting.errors[min(unrepeated)])
    return True


def _put(store: torch.Tensor, start: int, piece: Array) -> None:
    room = store[start : start + len(piece)]
    room.copy_(torch.from_numpy(piece[: len(room)]))


def _begin_branch(runner: Runner, fresh: Collection[str]) -> None:
    """A new optimizer counts from here, and a branch with no target network drops its parent's."""
    agent, leaves = runner.views.agent, runner.engine.state
    new = {id(leaves[path]) for path in fresh}
    rows = [row for row, (each, _) in enumerate(runner.pack.members) if not each.settings.target.lags()]
    for network in agent.networks.values():
        if not new.isdisjoint(map(id, flatten(network.optimizer).values())):
            network.optimizer_start.copy_(agent.updates)
        for name, weight in network.weights.items():
            network.target_weights[name][rows] = weight[rows]
