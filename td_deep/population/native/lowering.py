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
        replaces = {ref: graph.inputs[path] for path, ref in graph.outputs.items() if path != GUARD}
        for place, node in enumerate(graph.nodes):
            args, kwargs = tree_map_only(Ref, self.array, (node.args, node.kwargs))
            if node.writes_input:
                self.write_in_place(place, node, args)
                continue
            result = self.arrays[node.result] = OPERATORS[node.name].handler(
                self.space, node.result, *args, **kwargs
            )
            if node.result in replaces and result.size > 1 and result.layout is None:
                self.replace(place, self.array(replaces[node.result]), result)
            elif node.result in stored:
                self.space.settle(result)
            if node.result is graph.outputs.get(GUARD):
                code.go_on_if(result.at((0,) * len(result.shape)), done)
        self.commit()
        code.builder.branch(done)

    def readers(self, buffer: Buffer, place: int) -> list[Array]:
        """The arrays that read a buffer, and are still needed after the node at this place."""
        needed = (array for ref, array in self.arrays.items() if self.last_use.get(ref, -1) > place)
        return [array for array in needed if array.reads(buffer, set())]

    def replace(self, place: int, old: Array, new: Array) -> None:
        """Compute an output straight into the state if the old contents can go; else aside, until the end."""
        assert old.layout is not None
        if set(self.readers(old.layout.buffer, place)) <= {new} and new.can_overwrite(old, set()):
            old.fill(new)
            new.source = old.source
        else:
            self.space.settle(new)

    def write_in_place(self, place: int, node: Node, args: Any) -> None:
        """First compute whatever still has to read the old contents."""
        buffer = args[0].layout.buffer
        for array in self.readers(buffer, place - 1):
            array.packed = None
            if array.layout is None:
                self.space.settle(array)
        put_into(*args)
        self.code.known.clear()

    def commit(self) -> None:
        """All outputs are computed before any is written, as they read the inputs that they replace."""
        changes = []
        for path, ref in self.graph.outputs.items():
            if path != GUARD and ref is not self.graph.inputs[path]:
                old, new = self.array(self.graph.inputs[path]), self.array(ref)
                if new.source is old.source:
                    continue
                if new.layout is None or not new.layout.buffer.temporary:
                    new = self.space.settle(self.space.lazy(ref, new.at))
                changes.append((old, new))
        for old, new in changes:
            old.fill(new)
