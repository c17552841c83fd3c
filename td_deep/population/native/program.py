"""Traced functions, compiled for a machine, with the memory of some runs laid out for them."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.population import turns
from td_deep.population.native import cache
from td_deep.population.native.arrays import Home
from td_deep.population.native.compiler import CompilerError, compiled
from td_deep.population.native.graph import Graph, Ref, Unsupported
from td_deep.population.native.lowering import lower
from td_deep.population.native.machine import Job, Machine, Plan
from td_deep.population.native.passes import improved
from td_deep.population.native.workspace import TILE, allocate


class Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    shared: bool = False  # by all runs
    layer: bool = False  # a layer's matrix [outputs, inputs], or of its shape and updated with it


class Program:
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
        if (stored := cache.read(self.key)) is None:
            text, plan = _generate(graphs, self.leaves, machine, often, flushes)
            try:
                with turns.waiting():
                    stored = json.dumps(asdict(plan)).encode() + b"\n" + compiled(text, machine.target)
            except CompilerError as error:
                raise Unsupported(f"this step, as LLVM fails on it ({error})") from error
            cache.write(self.key, stored)
        header, _, self.code = stored.partition(b"\n")
        self.plan = Plan(**json.loads(header))
        self.launch = machine.load(self.code, self.plan)

    def rows(self, count: int, device: torch.device) -> tuple[Tensor, dict[str, Tensor]]:
        """Each run's own leaves lie together in a row. They are also given as views [runs, ...]."""
        rows = torch.zeros(count, self.plan.row_bytes, dtype=torch.uint8, device=device)
        views = {}
        for path, (start, strides) in self.plan.places.items():
            shape, dtype, *_ = self.leaves[path]
            typed = rows.view(dtype)
            views[path] = typed.as_strided(
                (count, *shape), (typed.stride(0), *strides), start // dtype.itemsize
            )
        return rows, views

    def tables(self, shared: Mapping[str, Tensor], device: torch.device) -> tuple[Tensor, list[Tensor]]:
        """The addresses of what all runs share, and the tensors there, which the caller must keep alive."""
        held = [{**self.constants, **shared}[path].to(device).contiguous() for path in self.plan.tables]
        return torch.tensor([*(table.data_ptr() for table in held), 0], device=device), held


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
    phases = [improved(lower(graph, arrays, machine)) for graph in graphs.values()]
    made = (buffer for phase in phases for loop in phase.loops for buffer in loop.written_buffers)
    largest = max(buffer.bytes for buffer in (*buffers.values(), *made))
    text, plan = machine.generate(Job(phases, frequent, list(own.values()), largest, flushes))
    plan.tables, plan.flushes = tables, flushes
    plan.places = {
        path: (own[path].start, array.layout.strides)
        for path, array in arrays.items()
        if path in own and array.layout
    }
    return text, plan
