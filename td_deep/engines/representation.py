"""A look inside networks in generated code, which gives the same numbers on every machine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from td_deep.compiler.operators import OPERATORS
from td_deep.compiler.program import Leaf, Program
from td_deep.compiler.trace import trace
from td_deep.compiler.transfers import upload
from td_deep.engines.base import Leaves, slice_bytes
from td_deep.engines.phases import Run, RunState
from td_deep.metrics import tridiagonal

if TYPE_CHECKING:
    from td_deep.engines.native import NativeEngine


def _look(run: Run, run_state: RunState) -> Leaves:
    found = run.look(run_state)
    return found | (tridiagonal.begin(found["gram"]) if "gram" in found else {})


def _reflect(leaves: Leaves) -> Leaves:
    return torch.func.vmap(tridiagonal.reflect)(leaves["gram"], leaves["bands"])


class RepresentationProgram:
    """A program apart from training's, as it needs much room, and only for a few runs at a time."""

    def __init__(self, engine: "NativeEngine", examples: Leaves, shared: Leaves) -> None:
        found: Leaves = {}

        def look(leaves: Leaves) -> Leaves:
            found.update(engine.batched(_look, leaves))
            return found

        graphs = {"look": trace(look, examples, OPERATORS, "look")}
        self.order = b"\0"
        if "gram" in found:
            matrices = {
                name: found[name].clone(memory_format=torch.contiguous_format) for name in ("gram", "bands")
            }
            graphs["reflect"] = trace(_reflect, matrices, OPERATORS, "reflect")
            self.order += b"\1" * found["gram"].shape[-1]
        read = engine.describe(examples, shared)
        leaves = {path: read[path]._replace(apart=False) for path in graphs["look"].inputs if path in read}
        self.inputs = [path for path, leaf in leaves.items() if not leaf.shared]
        self.outputs = [name for name in found if name != "gram"]
        leaves |= {name: Leaf(tuple(leaf.shape[1:]), leaf.dtype) for name, leaf in found.items()}
        self.program = Program(graphs, leaves, engine.machine.precise, graphs, engine.program.plan.flushes)
        self.device = engine.device
        self.tables, self.held = self.program.tables(shared, self.device)

    def __call__(self, leaves: Leaves, rows: Sequence[int]) -> Leaves:
        size = max(1, slice_bytes(self.device) // self.program.plan.row_bytes)
        parts = []
        for start in range(0, len(rows), size):
            chosen = upload(torch.tensor(rows[start : start + size]), self.device)
            own, views = self.program.rows(len(chosen), self.device)
            for path in self.inputs:
                views[path].copy_(leaves[path][chosen])
            self.program.launch(self.tables, own, self.order)
            parts.append([views[name].clone() for name in self.outputs])
        return dict(zip(self.outputs, map(torch.cat, zip(*parts, strict=True)), strict=True))
