"""Where one run becomes many: the only use of vmap over runs. Routes differ in how they execute it."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from td_deep.core.trees import Weights, flatten, tree_map, unflatten
from td_deep.population.phases import Run, Step, Whole

Leaves = dict[str, Tensor]
SLICE_BYTES = 2**26  # of working memory, for what is done to a few runs at a time


class Engine(ABC):
    """Holds the settings and the state of a batch of runs, as tensors [runs, ...] by path."""

    route = ""  # as the results record it

    def __init__(
        self,
        runs: Sequence[Run],
        seeds: Sequence[int],
        weights: Callable[[int], tuple[Weights, Weights]],
        device: torch.device,
    ) -> None:
        self.run, self.count, self.device = runs[0], len(runs), device
        self.settings = _stack_settings(runs, device)
        self.errors: dict[int, str] = {}  # of single runs that failed
        self.compile_seconds = 0.0  # spent in `advance`, on steps met for the first time
        self.state: Leaves = {}

        def init(settings: Leaves, seed: Tensor, initial: tuple[Weights, Weights]) -> Leaves:
            whole = unflatten(self.run, settings, "run").init(seed, *initial)
            self.template = tree_map(lambda _: torch.empty(0), whole)
            return flatten(whole)

        done, size = 0, 1 if runs[0].agent.source.stored_steps() > 10**5 else 16
        while done < self.count:
            chosen = range(done, min(done + size, self.count))
            initial = tree_map(lambda *each: torch.stack(each).to(device), *map(weights, chosen))
            rows = slice(chosen.start, chosen.stop)
            first = torch.func.vmap(init)(
                _rows(self.settings, rows), torch.tensor(seeds[rows], device=device), initial
            )
            self.state = self.state or self.allocate({path: leaf[0] for path, leaf in first.items()})
            for path, leaf in first.items():
                self.state[path][rows] = leaf
            done, size = chosen.stop, max(1, SLICE_BYTES // sum(leaf[0].nbytes for leaf in first.values()))

    def allocate(self, examples: Leaves) -> Leaves:
        return {path: leaf.new_empty(self.count, *leaf.shape) for path, leaf in examples.items()}

    @abstractmethod
    def prepare(self, phases: Sequence[str]) -> None: ...

    @abstractmethod
    def advance(self, steps: Sequence[Step]) -> None: ...

    @property
    def whole(self) -> Whole:
        """Views of the state, each [runs, ...]."""
        return unflatten(self.template, self.state)

    def one_run(self, function: Callable[[Run, Whole], Any], leaves: Leaves) -> Any:
        return function(unflatten(self.run, leaves, "run"), unflatten(self.template, leaves))

    def batched(
        self, function: Callable[[Run, Whole], Any], leaves: Leaves, shared: Sequence[str] = ()
    ) -> Any:
        dims = {path: None if path in shared else 0 for path in leaves}
        return torch.func.vmap(functools.partial(self.one_run, function), in_dims=(dims,))(leaves)

    def inspect(self, function: Callable[[Run, Whole], Leaves], bytes_per_run: int = 1) -> Leaves:
        """A function of each run's state, run eagerly on a few runs at a time."""
        size = max(1, SLICE_BYTES // bytes_per_run)
        leaves = self.settings | self.state
        parts = [
            self.batched(function, _rows(leaves, slice(start, start + size)))
            for start in range(0, self.count, size)
        ]
        return tree_map(lambda *each: torch.cat(each), *parts)


def changes(old: Whole, new: Whole) -> Leaves:
    """The leaves that were replaced. Those that were written in place are not among them."""
    before, after = flatten(old), flatten(new)
    shapes = [{path: tuple(leaf.shape) for path, leaf in leaves.items()} for leaves in (before, after)]
    if odd := dict(shapes[0].items() ^ shapes[1].items()):
        path = min(odd)
        raise ValueError(f"{path} had shape {shapes[0].get(path)} and came back as {shapes[1].get(path)}")
    return {path: leaf.to(before[path].dtype) for path, leaf in after.items() if leaf is not before[path]}


def _rows(leaves: Leaves, rows: slice) -> Leaves:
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
            stacked[path] = first.contiguous().to(device).expand(len(runs), *first.shape)
        else:
            stacked[path] = torch.stack(each)[index].contiguous().to(device)
    return stacked
