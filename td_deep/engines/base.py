"""Where one run becomes many: the only use of vmap over runs. Routes differ in how they execute it."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from td_deep.compiler.transfers import upload
from td_deep.core.trees import Weights, flatten, paths_of, tree_map, unflatten
from td_deep.engines.no_dynamo import defer_dynamo
from td_deep.engines.phases import Run, RunState, Step
from td_deep.metrics import representation

Leaves = dict[str, Tensor]
SLICE_BYTES = 2**26  # of working memory, for what is done to a few runs at a time

defer_dynamo()


class Engine(ABC):
    """Holds the settings and the state of a batch of runs, as tensors [runs, ...] by path."""

    route = ""  # as the results record it
    runs_ahead = False  # whether `advance` returns long before its work is done

    def __init__(
        self,
        runs: Sequence[Run],
        seeds: Sequence[int],
        weights: Callable[[int], tuple[Weights, Weights]],
        device: torch.device,
    ) -> None:
        self.run, self.count, self.device = runs[0], len(runs), device
        self.eager_device = device  # where `inspect` computes
        self.seeds, self.weights = seeds, weights
        self.settings = _stack_settings(runs, device)
        self.errors: dict[int, str] = {}  # of single runs that failed
        self.compile_seconds = 0.0  # spent in `advance`, on steps met for the first time
        self.state: Leaves = {}

    def origins(self, rows: range) -> Leaves:
        """What some runs start from: their seeds and initial weights, on the CPU."""
        drawn = [self.weights(index) for index in rows]
        self.origin = torch.empty(0), tree_map(lambda _: torch.empty(0), drawn[0])
        seeds = torch.tensor(self.seeds[rows.start : rows.stop])
        return flatten((seeds, tree_map(lambda *each: torch.stack(each), *drawn)), "origin")

    def first_state(self, leaves: Leaves) -> Leaves:
        """From settings and origins."""

        def init(leaves: Leaves) -> Leaves:
            seed, weights = unflatten(self.origin, leaves, "origin")
            run_state = unflatten(self.run, leaves, "run").init(seed, *weights)
            self.template = tree_map(lambda _: torch.empty(0), run_state)
            return flatten(run_state)

        return torch.func.vmap(init)(leaves)

    @abstractmethod
    def prepare(self, phases: Sequence[str]) -> None:
        """Make ready for these phases, and begin."""

    @abstractmethod
    def begin(self) -> None:
        """Put every run in its first state."""

    def advance_first(self, steps: Sequence[Step]) -> None:
        """The first run at least."""
        self.advance(steps)

    @abstractmethod
    def advance(self, steps: Sequence[Step]) -> None: ...

    @property
    def run_state(self) -> RunState:
        """Views of the state, each [runs, ...]."""
        return self._run_state_of(self.state)

    def paths(self, pick: Callable[[RunState], Any]) -> set[str]:
        return paths_of(self.template, pick)

    @functools.cached_property
    def memory_paths(self) -> set[str]:
        """Of a run's stored experience, which is most of its state."""
        return self.paths(lambda run_state: run_state.agent.memory)

    def one_run(self, function: Callable[[Run, RunState], Any], leaves: Leaves) -> Any:
        return function(unflatten(self.run, leaves, "run"), self._run_state_of(leaves))

    def _run_state_of(self, leaves: Leaves) -> RunState:
        """With no memory, if the leaves lack it."""
        template = self.template
        if not self.memory_paths <= leaves.keys():
            template = template._replace(agent=template.agent._replace(memory=()))
        return unflatten(template, leaves)

    def batched(
        self, function: Callable[[Run, RunState], Any], leaves: Leaves, shared: Sequence[str] = ()
    ) -> Any:
        dims = {path: None if path in shared else 0 for path in leaves}
        return torch.func.vmap(functools.partial(self.one_run, function), in_dims=(dims,))(leaves)

    def look(self, rows: Sequence[int]) -> Leaves:
        """Inside these runs' networks, on the samples that they last drew."""
        sizes = []

        def measure(run: Run, run_state: RunState) -> Leaves:
            assert run_state.sample is not None
            sizes.append(representation.working_bytes(run.agent, run_state.agent, run_state.sample))
            return {"step": run_state.agent.step}

        self.inspect(measure, rows=[0])
        return self.inspect(Run.look, sizes[0], rows)

    def inspect(
        self,
        function: Callable[[Run, RunState], Leaves],
        bytes_per_run: int = 1,
        rows: Sequence[int] | None = None,
    ) -> Leaves:
        """A function of each run's state, or of some runs', without its memory. Eagerly, a few at a time."""
        size = max(1, slice_bytes(self.eager_device) // bytes_per_run)
        leaves = {p: leaf for p, leaf in (self.settings | self.state).items() if p not in self.memory_paths}

        def moved(leaf: Tensor) -> Tensor:
            is_shared = leaf.stride(0) == 0
            return (
                leaf[0].to(self.eager_device).expand(leaf.shape) if is_shared else leaf.to(self.eager_device)
            )

        slices: list[slice] = []  # neighbors together, so that nothing is copied
        for row in range(self.count) if rows is None else rows:
            if slices and slices[-1].stop == row and row - slices[-1].start < size:
                slices[-1] = slice(slices[-1].start, row + 1)
            else:
                slices.append(slice(row, row + 1))
        parts = [self.batched(function, tree_map(moved, rows_of(leaves, each))) for each in slices]
        return tree_map(lambda *each: torch.cat(each), *parts)


def slice_bytes(device: torch.device) -> int:
    return SLICE_BYTES * (8 if device.type == "cuda" else 1)


def changes(old: RunState, new: RunState) -> Leaves:
    """The leaves that were replaced. Those that were written in place are not among them."""
    before, after = flatten(old), flatten(new)
    shapes = [{path: tuple(leaf.shape) for path, leaf in leaves.items()} for leaves in (before, after)]
    if odd := dict(shapes[0].items() ^ shapes[1].items()):
        path = min(odd)
        raise ValueError(f"{path} had shape {shapes[0].get(path)} and came back as {shapes[1].get(path)}")
    return {path: leaf.to(before[path].dtype) for path, leaf in after.items() if leaf is not before[path]}


def rows_of(leaves: Leaves, rows: slice) -> Leaves:
    return {path: leaf[rows] for path, leaf in leaves.items()}


def _stack_settings(runs: Sequence[Run], device: torch.device) -> Leaves:
    """A table that all runs share is held once."""
    places: dict[int, int] = {}
    index = torch.tensor([places.setdefault(id(run), len(places)) for run in runs])
    conditions = [flatten(run, "run") for run in {id(run): run for run in runs}.values()]
    stacked = {}
    for path, first in conditions[0].items():
        each = [leaves[path] for leaves in conditions]
        if math.prod(first.shape) > 1 and all(leaf is first or torch.equal(leaf, first) for leaf in each):
            stacked[path] = upload(first.contiguous(), device).expand(len(runs), *first.shape)
        else:
            stacked[path] = upload(torch.stack(each)[index].contiguous(), device)
    return stacked
