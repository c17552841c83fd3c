"""Traced functions, compiled for a machine, with the memory of some runs laid out for them."""

import json
import math
import mmap
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.compiler import cache
from td_deep.compiler.arrays import Home
from td_deep.compiler.graph import Graph, Ref, Unsupported
from td_deep.compiler.llvm import CompilerError, compiled
from td_deep.compiler.lowering import lower
from td_deep.compiler.machine import Job, Launch, Machine, Plan
from td_deep.compiler.passes import improved
from td_deep.compiler.transfers import upload
from td_deep.compiler.workspace import TILE, allocate
from td_deep.core import python_lock

LARGE_BYTES = 2**26


class Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    shared: bool = False  # by all runs
    layer: bool = False  # a layer's matrix [outputs, inputs], or of its shape and updated with it
    apart: bool = False  # left out of short rows


_compiling: dict[str, tuple[Plan, Future[bytes]]] = {}  # by key, so that packs share the work


class Program:
    """It is compiled in the background, until its code is first needed."""

    def __init__(
        self,
        graphs: Mapping[str, Graph],
        leaves: Mapping[str, Leaf],
        machine: Machine,
        frequent: Collection[str] = (),
        flushes: bool = True,
    ) -> None:
        self.constants = {
            path: tensor for graph in graphs.values() for path, tensor in graph.constants.items()
        }
        self.leaves = {
            **leaves,
            **{p: Leaf(tuple(c.shape), c.dtype, True) for p, c in self.constants.items()},
        }
        often = [name in frequent for name in graphs]
        descriptions = [graph.describe() for graph in graphs.values()]
        self.key = cache.key(machine, self.leaves, often, flushes, descriptions)
        self.machine, self._code = machine, Future[bytes]()
        self._launch: Launch | None = None
        if under_way := _compiling.get(self.key):
            self.plan, self._code = under_way
        elif (stored := cache.read(self.key)) is not None:
            header, _, code = stored.partition(b"\n")
            self.plan = Plan(**json.loads(header))
            self._code.set_result(code)
        else:
            text, self.plan = _generate(graphs, self.leaves, machine, often, flushes)
            _compiling[self.key] = self.plan, self._code
            threading.Thread(target=self._compile, args=[text], daemon=True).start()

    def _compile(self, text: str) -> None:
        try:
            code = compiled(text, self.machine.target)
            cache.write(self.key, json.dumps(asdict(self.plan)).encode() + b"\n" + code)
        except Exception as error:
            del _compiling[self.key]
            self._code.set_exception(error)
        else:
            del _compiling[self.key]
            self._code.set_result(code)

    @property
    def code(self) -> bytes:
        try:
            with python_lock.waiting():
                return self._code.result()
        except CompilerError as error:
            raise Unsupported(f"this step, as LLVM fails on it ({error})") from error

    def launch(self, tables: Tensor, rows: Tensor, order: bytes) -> None:
        self._launch = self._launch or self.machine.load(self.code, self.plan)
        self._launch(tables, rows, order)

    def rows(self, count: int, device: torch.device) -> tuple[Tensor, dict[str, Tensor]]:
        """Each run's own leaves lie together in a row. They are also given as views [runs, ...]."""
        rows = blank((count, self.plan.row_bytes), torch.uint8, device)
        return rows, self.views(rows)

    def views(self, rows: Tensor) -> dict[str, Tensor]:
        """Of the leaves that the rows are long enough to hold."""
        views = {}
        for path, (start, strides) in self.plan.places.items():
            shape, dtype, *_ = self.leaves[path]
            if start < rows.shape[1]:
                typed = rows.view(dtype)
                views[path] = typed.as_strided(
                    (len(rows), *shape), (typed.stride(0), *strides), start // dtype.itemsize
                )
        return views

    def words(self, paths: Iterable[str]) -> Tensor:
        """Which of a row's 8-byte words hold these leaves, or its flag for faults."""
        used = torch.zeros(self.plan.row_bytes // 8, dtype=torch.bool)
        used[0] = True
        for path in paths:
            (start, strides), (shape, dtype, *_) = self.plan.places[path], self.leaves[path]
            reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
            used[start // 8 : -(-(start + reach * dtype.itemsize) // 8)] = True
        return used.nonzero().flatten()

    def tables(self, shared: Mapping[str, Tensor], device: torch.device) -> tuple[Tensor, list[Tensor]]:
        """The addresses of what all runs share, and the tensors there, which the caller must keep alive."""
        held = [upload({**self.constants, **shared}[path], device).contiguous() for path in self.plan.tables]
        return upload(torch.tensor([*(table.data_ptr() for table in held), 0]), device), held


def blank(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Zeros. On a CPU, a large tensor of them takes memory only where it is written."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or size < LARGE_BYTES:
        return torch.zeros(*shape, dtype=dtype, device=device)
    return torch.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype=dtype).view(*shape)


def _generate(
    graphs: Mapping[str, Graph],
    leaves: Mapping[str, Leaf],
    machine: Machine,
    frequent: list[bool],
    flushes: bool,
) -> tuple[str, Plan]:
    arrays, buffers = {}, {}
    tables: list[str] = []
    for path, leaf in leaves.items():
        ref, axes = Ref(leaf.shape, leaf.dtype), list(range(len(leaf.shape)))
        if leaf.layer and leaf.shape[-2] >= TILE:  # as a forward pass reads it, and as its gradient is made
            axes[-2:] = axes[-1], axes[-2]
        arrays[path] = allocate(ref, axes, machine if leaf.layer else None, temporary=False)
        [buffers[path]] = arrays[path].buffers
        if leaf.shared:
            buffers[path].home, buffers[path].start = Home.TABLE, len(tables)
            tables.append(path)
    own = {path: buffer for path, buffer in buffers.items() if buffer.home is not Home.TABLE}
    phases = [improved(lower(graph, arrays, machine), machine.reads_windows) for graph in graphs.values()]
    made = (buffer for phase in phases for loop in phase.loops for buffer in loop.written_buffers)
    largest = max(buffer.bytes for buffer in (*buffers.values(), *made))
    apart = {buffer for path, buffer in own.items() if leaves[path].apart}
    text, plan = machine.generate(Job(phases, frequent, list(own.values()), largest, flushes, apart))
    plan.tables, plan.flushes = tables, flushes
    plan.places = {
        path: (own[path].start, array.layout.strides)
        for path, array in arrays.items()
        if path in own and array.layout
    }
    return text, plan
