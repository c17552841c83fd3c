"""One function of tensors, in generated code on each machine."""

from dataclasses import replace

import torch

from td_deep.compiler.cpu.machine import Processor
from td_deep.compiler.operators import OPERATORS
from td_deep.compiler.program import Leaf, Program
from td_deep.compiler.trace import trace
from tests.compiler.emulator import Emulated

CPU = torch.device("cpu")
NARROW = replace(Processor.here(), vector_bytes=16)
MACHINES = [Processor.here(), Emulated()]


def copies(leaves):
    return {path: leaf.clone(memory_format=torch.contiguous_format) for path, leaf in leaves.items()}


def run_natively(function, leaves, machine, examples=None):
    """The leaves after `function`'s results have replaced them, and whether there was a fault."""
    graphs = {"only": trace(function, copies(examples or leaves), OPERATORS)}
    flushes = all(leaf.dtype != torch.float64 for leaf in leaves.values())
    described = {path: Leaf(tuple(leaf.shape), leaf.dtype) for path, leaf in leaves.items()}
    program = Program(graphs, described, machine, ["only"], flushes)
    (rows, views), (tables, _held) = program.rows(1, CPU), program.tables({}, CPU)
    for path, leaf in leaves.items():
        views[path][0] = leaf
    program.launch(tables, rows, b"\0")
    return {path: view[0] for path, view in views.items()}, bool(rows[0, 0])


def assert_same_bits(found, due):
    for path, leaf in due.items():
        torch.testing.assert_close(
            found[path], leaf, rtol=0, atol=0, equal_nan=True, msg=f"{path}: {{}}".format
        )


def assert_agrees(function, *inputs, **tolerance):
    """`function` gives a list of tensors."""
    expected = {f"out{i}": y for i, y in enumerate(function(*inputs))}
    leaves = {f"in{i}": x for i, x in enumerate(inputs)} | {
        p: torch.zeros_like(y) for p, y in expected.items()
    }

    def traced(leaves):
        return dict(zip(expected, function(*(leaves[f"in{i}"] for i in range(len(inputs)))), strict=True))

    (on_cpu, fault), (on_gpu, gpu_fault) = (run_natively(traced, leaves, machine) for machine in MACHINES)
    assert not fault
    assert not gpu_fault
    for path, y in expected.items():
        torch.testing.assert_close(on_cpu[path], y, equal_nan=True, msg=f"{path}: {{}}".format, **tolerance)
    assert_same_bits(on_gpu, on_cpu)
