"""The engine that takes each run from its seed through many steps in generated code."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from td_deep.compiler.cpu.machine import Processor
from td_deep.compiler.graph import GUARD, Unsupported
from td_deep.compiler.machine import Machine
from td_deep.compiler.operators import OPERATORS
from td_deep.compiler.program import LARGE_BYTES, Leaf, Program, blank
from td_deep.compiler.trace import trace
from td_deep.compiler.transfers import upload
from td_deep.core.model import Array
from td_deep.engines.base import SLICE_BYTES, Engine, Leaves, changes
from td_deep.engines.phases import (
    BEGIN_EVALUATION,
    EVALUATION_STEP,
    MEASURE,
    MEASURE_GAP,
    SAMPLE,
    Run,
    RunState,
    Step,
)
from td_deep.engines.representation import RepresentationProgram

FAULT = "an index was out of range, or an integer was divided by zero; route=eager shows where"
CPU = torch.device("cpu")
BEGIN: Step = ("begin",)
RARE = {*BEGIN, *MEASURE, *MEASURE_GAP, *SAMPLE, *BEGIN_EVALUATION, *EVALUATION_STEP}


def _phase(name: str, run: Run, run_state: RunState) -> Leaves:
    return {GUARD: run.applies(name, run_state)} | changes(run_state, getattr(run, name)(run_state))


def _copies(leaves: Leaves) -> Leaves:
    return {
        path: leaf.to(CPU, copy=True, memory_format=torch.contiguous_format) for path, leaf in leaves.items()
    }


class Copy(NamedTuple):
    places: Tensor  # in a row
    words: Tensor  # [runs, places]


class NativeEngine(Engine):
    def __init__(self, *args: Any, machine: Machine | None = None) -> None:
        super().__init__(*args)
        self.machine = machine or Processor.here()
        self.runs_ahead = self.device.type == "cuda"
        self.eager_device = torch.device("cpu")  # where the user's code was traced, and is known to work
        self.representation_program: RepresentationProgram | None = None
        self.copied_words: dict[bool, Tensor] = {}

    def prepare(self, phases: Sequence[str]) -> None:
        shared = {path: leaf[0] for path, leaf in self.settings.items() if _is_shared(leaf)}
        examples = _copies({path: leaf[:1] for path, leaf in self.settings.items()} | self.origins(range(1)))
        first: Leaves = {}

        def begin(leaves: Leaves) -> Leaves:
            first.update(self.first_state(leaves))
            return {path: leaf for path, leaf in first.items() if not self._starts_blank(path, leaf)}

        graphs = {BEGIN[0]: trace(begin, examples, OPERATORS, BEGIN[0])}
        self.blank_paths = {path for path, leaf in first.items() if self._starts_blank(path, leaf)}
        for path, leaf in first.items():
            examples |= (
                {path: blank(leaf.shape, leaf.dtype, CPU)}
                if path in self.blank_paths
                else _copies({path: leaf})
            )
        for name in phases:
            function: Callable[..., Leaves] = functools.partial(self.batched, functools.partial(_phase, name))
            graphs[name] = trace(function, examples, OPERATORS, name)
        leaves = self.describe(examples, shared)
        flushes = self.run.agent.gamma.dtype == torch.float32  # no GPU flushes float64
        self.program = Program(graphs, leaves, self.machine, set(phases) - RARE, flushes)
        if SAMPLE[0] in phases:
            with contextlib.suppress(Unsupported):  # then plain PyTorch looks
                self.representation_program = RepresentationProgram(self, examples, shared)
        playing = (
            graphs[name] for name in self.run.snapshot_phases() if name in graphs and name not in SAMPLE
        )
        self.read_by_snapshots = {path for graph in playing for path in graph.inputs}
        self.read_by_snapshots.update(
            self.representation_program.inputs if self.representation_program else ()
        )
        self.encode = functools.cache(lambda step: bytes(map(list(graphs).index, step)))
        self.tables, self.held = self.program.tables(shared, self.device)
        self.rows, views = self.program.rows(self.count, self.device)
        self.state = {path: views[path] for path in first}
        for path in self.settings.keys() - shared.keys():
            self.settings[path] = views[path].copy_(self.settings[path])
        size = max(
            1, SLICE_BYTES // sum(leaf[0].nbytes for p, leaf in views.items() if p.startswith("origin"))
        )
        for start in range(0, self.count, size):
            for path, leaf in self.origins(range(self.count)[start : start + size]).items():
                views[path][start : start + size] = upload(leaf, self.device)
        self.advance([BEGIN])

    def _starts_blank(self, path: str, leaf: Tensor) -> bool:
        """A large store that is one zero, spread out. The rows hold zeros already."""
        is_spread = leaf.nbytes >= LARGE_BYTES and leaf.untyped_storage().nbytes() == leaf.itemsize
        return is_spread and path in self.memory_paths

    def describe(self, examples: Leaves, shared: Leaves) -> dict[str, Leaf]:
        """A layout decides the order of some sums, so it must not depend on a run's company."""
        deep = self.run.agent.network.deep
        layers = {
            leaf.shape
            for path, leaf in examples.items()
            if deep and path.startswith("origin") and leaf.ndim > 2
        }

        origins = {path for path in examples if path.startswith("origin")}
        learned = origins | (self.paths(lambda run_state: run_state.agent) - self.memory_paths)

        def is_layer(path: str) -> bool:
            return path in learned and examples[path].shape in layers and examples[path].ndim <= 4

        return {
            p: Leaf(
                tuple(leaf.shape[1:]),
                leaf.dtype,
                p in shared,
                is_layer(p),
                p in self.memory_paths or p in origins,
            )
            for p, leaf in examples.items()
        }

    def begin(self) -> None:
        self.errors = {}
        for part in (self.faults, *map(self.state.__getitem__, self.blank_paths)):
            part.zero_()
        self.advance([BEGIN])

    def advance(self, steps: Sequence[Step]) -> None:
        self.launch(self.rows, steps)

    def advance_first(self, steps: Sequence[Step]) -> None:
        self.launch(self.rows[:1], steps)

    def launch(self, rows: Tensor, steps: Sequence[Step]) -> None:
        if order := b"".join(map(self.encode, steps)):
            self.program.launch(self.tables, rows, order)

    def look(self, rows: Sequence[int]) -> Leaves:
        if self.representation_program is not None:
            with contextlib.suppress(Unsupported):  # by LLVM
                return self.representation_program(self.settings | self.state, rows)
        return super().look(rows)

    def copy(self, is_inspected: bool) -> Copy:
        """All of the runs' present state that evaluating and looking read, or that `inspect` may."""
        is_inspected |= self.representation_program is None and self.run.agent.network.deep
        if is_inspected not in self.copied_words:
            own = (path for path in self.program.plan.places if not self.program.leaves[path].apart)
            paths = (path for path in own if is_inspected or path in self.read_by_snapshots)
            self.copied_words[is_inspected] = upload(self.program.words(paths), self.device)
        places = self.copied_words[is_inspected]
        return Copy(places, self.rows.view(torch.int64).index_select(1, places))

    def of_copies(self, copies: Sequence[tuple[Copy, Array]]) -> Self:
        """An engine of some runs from each copy. It can take snapshots, but cannot train."""
        words = torch.cat([each.words[upload(torch.tensor(runs), self.device)] for each, runs in copies])
        twin = copy.copy(self)
        twin.count, twin._errors = len(words), {}
        twin.rows = self.rows.new_empty(twin.count, self.program.plan.short_row_bytes)
        twin.rows.view(torch.int64)[:, copies[0][0].places] = words
        views = self.program.views(twin.rows)
        twin.state = {path: views[path] for path in self.state if path not in self.memory_paths}
        twin.settings = {
            path: views[path] if path in views else leaf[:1].expand(twin.count, *leaf.shape[1:])
            for path, leaf in self.settings.items()
        }
        return twin

    @property
    def faults(self) -> Tensor:
        """For each run, whether it has met one."""
        return self.rows[:, 0]

    @property
    def errors(self) -> dict[int, str]:
        return dict.fromkeys(self.faults.numpy(force=True).nonzero()[0].tolist(), FAULT) | self._errors

    @errors.setter
    def errors(self, errors: dict[int, str]) -> None:
        self._errors = errors
        if errors:
            self.faults[list(errors)] = 1  # those runs stay where they are


def _is_shared(leaf: Tensor) -> bool:
    return leaf[0].numel() > 1 and (leaf.stride(0) == 0 or len(leaf) == 1)
