"""One traced function as one LLVM function, which changes a run's state in place."""

from typing import Any

from llvmlite import ir
from torch import Tensor
from torch.utils._pytree import tree_map_only

from td_deep.population.native.arrays import Array, Buffer, Layout, row_major
from td_deep.population.native.operators import OPERATORS
from td_deep.population.native.operators.indexing import put_into
from td_deep.population.native.planning import results_to_store
from td_deep.population.native.scalars import POINTER, Emitter
from td_deep.population.native.trace import Graph, Node, Ref
from td_deep.population.native.workspace import Workspace

GUARD = "guard"  # the output that says whether the others apply
CACHE_LINE = 64

Argument = str | Tensor | int  # an input's path, a constant, or an offset into the scratch memory


def aligned(size: int) -> int:
    return -(-size // CACHE_LINE) * CACHE_LINE


class Lowering:
    """Every buffer is an argument of its own, which is how LLVM is told that none overlap."""

    def __init__(self, module: Any, name: str, graph: Graph, vector_bytes: int) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.IntType(1), []), name)
        self.function.linkage = "internal"
        self.function.attributes.add("noinline")
        self.arguments: list[Argument] = []
        self.scratch_bytes = 0
        self.graph, self.code = graph, Emitter(self.function)
        self.space = Workspace(self.code, self.allocate, vector_bytes)
        self.arrays: dict[Ref, Array] = {}
        self.outside: dict[Ref, Argument] = {ref: path for path, ref in graph.inputs.items()}
        self.outside.update(graph.constants)
        self.last_use = {ref: place for place, node in enumerate(graph.nodes) for ref in node.inputs}
        self.last_use |= dict.fromkeys(graph.outputs.values(), len(graph.nodes))
        self.emit()

    def add_argument(self, argument: Argument) -> Buffer:
        pointer = ir.Argument(self.function, POINTER)
        self.function.args += (pointer,)
        self.function.ftype.args += (POINTER,)
        pointer.add_attribute("noalias")
        self.arguments.append(argument)
        return Buffer(pointer, temporary=isinstance(argument, int))

    def allocate(self, size: int) -> Buffer:
        buffer = self.add_argument(self.scratch_bytes)
        self.scratch_bytes += aligned(size)
        return buffer

    def array(self, ref: Ref) -> Array:
        if ref not in self.arrays:
            layout = Layout(self.add_argument(self.outside[ref]), row_major(ref.shape))
            self.arrays[ref] = Array(self.code, ref.shape, ref.dtype, layout)
        return self.arrays[ref]

    def emit(self) -> None:
        graph, code = self.graph, self.code
        done = self.function.append_basic_block()
        ir.IRBuilder(done).ret(ir.IntType(1)(0))
        stored = results_to_store(graph)
        for place, node in enumerate(graph.nodes):
            args, kwargs = tree_map_only(Ref, self.array, (node.args, node.kwargs))
            if node.writes_input:
                self.write_in_place(place, node, args)
                continue
            result = self.arrays[node.result] = OPERATORS[node.name].handler(
                self.space, node.result, *args, **kwargs
            )
            if node.result in stored:
                self.space.settle(result)
            if node.result is graph.outputs.get(GUARD):
                code.go_on_if(result.at((0,) * len(result.shape)), done)
        self.commit()
        code.builder.branch(done)

    def write_in_place(self, place: int, node: Node, args: Any) -> None:
        """First compute whatever still has to read the old contents."""
        buffer = args[0].layout.buffer
        for ref, array in self.arrays.items():
            if array.layout is None and self.last_use.get(ref, -1) >= place and array.reads(buffer, set()):
                self.space.settle(array)
            elif array.layout is not None and array.layout.buffer is buffer:
                array.packed = None
        put_into(*args)
        self.code.known.clear()

    def commit(self) -> None:
        """All outputs are computed before any is written, as they read the inputs that they replace."""
        changes = []
        for path, ref in self.graph.outputs.items():
            if path != GUARD and ref is not self.graph.inputs[path]:
                new = self.array(ref)
                if new.layout is None or not new.layout.buffer.temporary:
                    new = self.space.settle(self.space.lazy(ref, new.at))
                changes.append((self.array(self.graph.inputs[path]), new))
        for old, new in changes:
            old.fill(new)
