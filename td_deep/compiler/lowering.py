"""One traced function as a list of loops, which change a run's state in place."""

from collections.abc import Mapping
from typing import Any

from td_deep.compiler.arrays import Array, Buffer, buffer_of
from td_deep.compiler.graph import GUARD, Graph, Node, Ref, substitute
from td_deep.compiler.loops import Phase
from td_deep.compiler.operators import OPERATORS, Kind
from td_deep.compiler.operators.indexing import put_into
from td_deep.compiler.planning import WHERE, results_to_store, results_to_write_in_place
from td_deep.compiler.workspace import Preferences, Workspace

DEEPEST = 40  # expression; each level takes a few of Python's frames
FETCHED = 128  # numbers, at most


def lower(graph: Graph, leaves: Mapping[str, Array], machine: Preferences) -> Phase:
    return _Lowering(graph, leaves, machine).phase()


class _Lowering:
    def __init__(self, graph: Graph, leaves: Mapping[str, Array], machine: Preferences) -> None:
        self.graph, self.space = graph, Workspace(machine)
        self.targets = {p: leaves[p].reshaped(ref.shape) for p, ref in graph.outputs.items() if p != GUARD}
        # What is still to be read. A trace under vmap has one more axis than the leaves, of length 1.
        self.live = {ref: leaves[path].reshaped(ref.shape) for path, ref in graph.inputs.items()}
        self.last_use = {ref: node for node in graph.nodes for ref in node.inputs}
        for ref in graph.outputs.values():
            self.last_use.pop(ref, None)

    def phase(self) -> Phase:
        graph, space = self.graph, self.space
        stored, guard = results_to_store(graph), graph.outputs.get(GUARD)
        replaced = {graph.outputs[path]: target for path, target in self.targets.items()}
        in_place = results_to_write_in_place(graph)
        flag = space.copy(self.live[guard]) if guard in self.live else None  # into a register
        opening = len(space.loops)
        for node in graph.nodes:
            if node.writes_input:
                self.write_in_place(node)
                continue
            args, kwargs = self.take_arguments(node)
            result = OPERATORS[node.name].handler(space, node.result, *args, **kwargs)
            if node.result in in_place and result.layout is None:
                result = self.replace(replaced[node.result], result, node, args)
            elif node.result in stored or result.depth > DEEPEST or self.is_fetch(node, result):
                result = space.store(result)
            self.live[node.result] = result
            if node.result is guard:
                flag = space.copy(result)
                opening = len(space.loops)
        self.commit()
        return Phase(space.loops[:opening], flag, space.loops[opening:])

    def is_fetch(self, node: Node, result: Array) -> bool:
        is_small_gather = (
            OPERATORS[node.name].kind is Kind.GATHER and result.gathers and result.size <= FETCHED
        )
        is_far = any(not buffer.temporary and buffer.length > 16 * FETCHED for buffer in result.buffers)
        return self.space.machine.fetches_early and is_small_gather and is_far

    def take_arguments(self, node: Node) -> Any:
        arguments = substitute(Ref, self.live.__getitem__, (node.args, node.kwargs))
        for ref in node.inputs:
            if self.last_use.get(ref) is node:
                self.live.pop(ref, None)
        return arguments

    def readers(self, buffer: Buffer) -> list[Ref]:
        return [ref for ref, array in self.live.items() if buffer in array.buffers]

    def replace(self, old: Array, new: Array, node: Node, args: Any) -> Array:
        """Compute an output straight into the state if the old contents can go; else aside, until the end."""
        [buffer] = old.buffers
        if self.readers(buffer) or any(buffer_of(read) is buffer for read in new.reads - old.reads):
            return self.space.copy(new)
        if node.name == WHERE and args[0].size == 1 and args[2].layout == old.layout:
            self.space.fill(old, args[1], self.space.store(args[0]))  # a branch, often not taken
        else:
            self.space.fill(old, new)
        self.space.copies.clear()
        return old

    def write_in_place(self, node: Node) -> None:
        """First compute whatever still has to read the old contents."""
        [buffer] = self.live[node.result].buffers
        for ref in self.readers(buffer):
            self.live[ref] = self.space.store(self.live[ref])
        put_into(self.space, *self.take_arguments(node)[0])
        self.space.copies.clear()

    def commit(self) -> None:
        """An output that reads what another replaces is computed before any is written."""
        changes = [(old, self.live[self.graph.outputs[path]]) for path, old in self.targets.items()]
        changes = [(old, new) for old, new in changes if new.layout != old.layout]
        written = frozenset().union(*(old.buffers for old, _ in changes))
        for old, new in [
            (old, self.space.copy(new) if new.buffers & written else new) for old, new in changes
        ]:
            self.space.fill(old, new)
