"""The routes that step all runs in lockstep: eager, and compiled (in a CUDA graph on a GPU)."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from td_deep.core.recursion import DECOMPOSITIONS
from td_deep.core.trees import select
from td_deep.engines.base import SLICE_BYTES, Engine, Leaves, changes, rows_of
from td_deep.engines.phases import BEGIN_EVALUATION, MEASURE, MEASURE_GAP, SAMPLE, Run, RunState, Step


def _take_step(step: Step, run: Run, run_state: RunState) -> Leaves:
    current = run_state
    for phase in step:
        current = select(run.applies(phase, current), getattr(run, phase)(current), current)
    return changes(run_state, current)


class EagerEngine(Engine):
    tf32 = False

    def begin(self) -> None:
        done, size, self.errors = 0, 1 if self.run.agent.source.stored_steps() > 10**5 else 16, {}
        while done < self.count:
            rows = slice(done, min(done + size, self.count))
            origins = {
                path: leaf.to(self.device) for path, leaf in self.origins(range(self.count)[rows]).items()
            }
            first = self.first_state(rows_of(self.settings, rows) | origins)
            self.state = self.state or {
                p: leaf.new_empty(self.count, *leaf.shape[1:]) for p, leaf in first.items()
            }
            for path, leaf in first.items():
                self.state[path][rows] = leaf
            done, size = rows.stop, max(1, SLICE_BYTES // sum(leaf[0].nbytes for leaf in first.values()))

    def prepare(self, phases: Sequence[str]) -> None:
        self.begin()
        self.shared = [path for path, leaf in self.settings.items() if leaf.stride(0) == 0]
        self.leaves = self.settings | {path: self.settings[path][0] for path in self.shared} | self.state
        self.callables: dict[Step, Callable[[], object]] = {}

    def advance(self, steps: Sequence[Step]) -> None:
        backends: Any = (
            (torch.backends.cuda.matmul, torch.backends.cudnn) if self.device.type == "cuda" else ()
        )
        with contextlib.ExitStack() as restore:
            for backend in backends:
                restore.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
                backend.allow_tf32 = self.tf32
            self.take(steps)

    def take(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step not in self.callables:
                began = time.perf_counter()
                self.callables[step] = self.make(step)
                self.callables[step]()
                self.compile_seconds += time.perf_counter() - began
            else:
                self.callables[step]()

    def make(self, step: Step) -> Callable[[], object]:
        return functools.partial(self.apply, step, self.leaves)

    def apply(self, step: Step, leaves: Leaves) -> None:
        for path, leaf in self.batched(functools.partial(_take_step, step), leaves, self.shared).items():
            leaves[path].copy_(leaf)


class CompiledEngine(EagerEngine):
    def make(self, step: Step) -> Callable[[], object]:
        from torch.fx.experimental.proxy_tensor import make_fx

        if step in (MEASURE, MEASURE_GAP, SAMPLE, BEGIN_EVALUATION):  # too rare to repay compiling
            return super().make(step)
        paths, tensors = list(self.leaves), list(self.leaves.values())

        def apply(*leaves: torch.Tensor) -> None:
            self.apply(step, dict(zip(paths, leaves, strict=True)))

        # Flattened to ATen operations first, so that the compiler need not understand users' Python.
        graph = make_fx(apply, DECOMPOSITIONS, tracing_mode="fake", _allow_non_fake_inputs=True)(*tensors)
        compiled = functools.partial(torch.compile(graph, fullgraph=True, dynamic=False), *tensors)
        return _Captured(compiled) if self.device.type == "cuda" else compiled


class _Captured:
    """The first calls compile and warm up, as real steps; later ones replay a CUDA graph."""

    WARM_CALLS = 3

    def __init__(self, function: Callable[[], object]) -> None:
        self.function, self.calls = function, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self) -> None:
        self.calls += 1
        if self.calls <= self.WARM_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.function()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == self.WARM_CALLS + 1:
            with torch.cuda.graph(
                self.graph, stream=self.stream, capture_error_mode="thread_local"
            ):  # records only
                self.function()
        self.graph.replay()
