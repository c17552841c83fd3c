"""The engine that takes each run from its seed through many steps in generated code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from td_deep.population.engine import SLICE_BYTES, Engine, Leaves, changes
from td_deep.population.native.cpu.machine import Processor
from td_deep.population.native.graph import GUARD
from td_deep.population.native.machine import Machine
from td_deep.population.native.operators import OPERATORS
from td_deep.population.native.program import Leaf, Program
from td_deep.population.native.trace import trace
from td_deep.population.phases import BEGIN_TRIAL, MEASURE, MEASURE_GAP, PLAY, Run, Step, Whole

FAULT = "an index was out of range, or an integer was divided by zero; route=eager shows where"
BEGIN: Step = ("begin",)
RARE = {*BEGIN, *MEASURE, *MEASURE_GAP, *BEGIN_TRIAL, *PLAY}


def _phase(name: str, run: Run, whole: Whole) -> Leaves:
    return {GUARD: run.applies(name, whole)} | changes(whole, getattr(run, name)(whole))


def _copies(leaves: Leaves) -> Leaves:
    return {
        path: leaf.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for path, leaf in leaves.items()
    }


class NativeEngine(Engine):
    def __init__(self, *args: Any, machine: Machine | None = None) -> None:
        super().__init__(*args)
        self.machine = machine or Processor.here()

    def prepare(self, phases: Sequence[str]) -> None:
        shared = {path: leaf[0] for path, leaf in self.settings.items() if _is_shared(leaf)}
        examples = _copies({path: leaf[:1] for path, leaf in self.settings.items()} | self.origins(range(1)))
        first: Leaves = {}

        def begin(leaves: Leaves) -> Leaves:
            first.update(self.first_state(leaves))
            return first

        graphs = {BEGIN[0]: trace(begin, examples, OPERATORS, BEGIN[0])}
        examples |= _copies(first)
        for name in phases:
            function: Callable[..., Leaves] = functools.partial(self.batched, functools.partial(_phase, name))
            graphs[name] = trace(function, examples, OPERATORS, name)
        leaves = self.describe(examples, shared)
        flushes = self.run.agent.gamma.dtype == torch.float32  # no GPU flushes float64
        self.program = Program(graphs, leaves, self.machine, set(phases) - RARE, flushes)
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
                views[path][start : start + size] = leaf.to(self.device)
        self.begin()

    def describe(self, examples: Leaves, shared: Leaves) -> dict[str, Leaf]:
        """A layout decides the order of some sums, so it must not depend on a run's company."""
        deep = self.run.agent.network.deep
        layers = {
            leaf.shape
            for path, leaf in examples.items()
            if deep and path.startswith("origin") and leaf.ndim > 2
        }

        def is_layer(path: str) -> bool:
            learned = path.startswith(("origin", "/state")) and not path.startswith("/state/memory")
            return learned and examples[path].shape in layers and examples[path].ndim <= 4

        return {
            p: Leaf(tuple(leaf.shape[1:]), leaf.dtype, p in shared, is_layer(p))
            for p, leaf in examples.items()
        }

    def begin(self) -> None:
        self.errors = {}
        self.rows[:, 0] = 0
        self.advance([BEGIN])

    def advance(self, steps: Sequence[Step]) -> None:
        self.launch(self.rows, steps)

    def advance_first(self, steps: Sequence[Step]) -> None:
        self.launch(self.rows[:1], steps)

    def launch(self, rows: torch.Tensor, steps: Sequence[Step]) -> None:
        if order := b"".join(map(self.encode, steps)):
            self.program.launch(self.tables, rows, order)

    @property
    def errors(self) -> dict[int, str]:
        return dict.fromkeys(self.rows[:, 0].nonzero().flatten().tolist(), FAULT) | self._errors

    @errors.setter
    def errors(self, errors: dict[int, str]) -> None:
        self._errors = errors
        if errors:
            self.rows[list(errors), 0] = 1  # those runs stay where they are


def _is_shared(leaf: torch.Tensor) -> bool:
    return leaf[0].numel() > 1 and (leaf.stride(0) == 0 or len(leaf) == 1)
