"""Decide which results to store. The others are computed inside the loops that read them."""

import enum
from collections import defaultdict
from collections.abc import Hashable

from td_deep.compiler.graph import Graph, Ref
from td_deep.compiler.operators import OPERATORS, Kind

WHERE, ROLL = "aten.where.self", "aten.roll.default"
FEW, MANY = 16, 256


class Read(enum.Enum):
    SOME = enum.auto()  # of its elements
    ONCE = enum.auto()  # each
    OFTEN = enum.auto()


def results_to_store(graph: Graph) -> set[Ref]:
    """A result is stored when its elements would otherwise be computed more than once."""
    readers: dict[Ref, set[tuple[Hashable, Read]]] = defaultdict(set)
    for path, ref in graph.outputs.items():
        readers[ref].add((path, Read.ONCE))
    stored, outputs = set(), set(graph.outputs.values())
    for node in reversed(graph.nodes):
        kind, result = OPERATORS[node.name].kind, node.result
        loops = readers[result]
        if kind in (Kind.POINTWISE, Kind.GATHER):
            full = [how for _, how in loops if how is not Read.SOME]
            shared_number = result.size == 1 and len(full) < len(loops)
            if result in outputs or len(full) > 1 or Read.OFTEN in full or shared_number:
                stored.add(result)
                loops = {(node, Read.ONCE)}
        for position, ref in enumerate(node.inputs):
            if kind is Kind.CONSTANT:
                continue
            if kind in (Kind.LOOP, Kind.SHORT_LOOP, Kind.PRODUCT):
                how = {Kind.LOOP: Read.ONCE, Kind.SHORT_LOOP: Read.SOME, Kind.PRODUCT: Read.OFTEN}[kind]
                readers[ref].add((node, how))
            elif ref.size < result.size:
                # Of a window's many places in replay, only those that are read need be worked out.
                is_index = kind is Kind.GATHER and position and max(MANY, result.size / FEW) <= ref.size
                is_sparse = is_index and all(how is Read.SOME for _, how in loops)
                readers[ref].add((node, Read.SOME if is_sparse else Read.OFTEN))
            elif ref.size >= 2 * result.size or (kind is Kind.GATHER and position == 0):
                readers[ref].add((node, Read.SOME))
            elif ref.size > result.size:
                readers[ref].add((node, Read.ONCE))  # nearly
            elif node.name == ROLL:  # the same loops, but at other positions
                readers[ref] |= {((loop, node), how) for loop, how in loops}
            else:
                readers[ref] |= loops
    return stored


def results_to_write_in_place(graph: Graph) -> set[Ref]:
    """Single numbers wait for the phase's end, and are written together.

    The exception is one that is chosen by the same condition as a larger output: if both become branches, all
    that leads to them can be skipped.
    """
    viewed: dict[Ref, Ref] = {}
    conditions: dict[Ref, Ref] = {}
    for node in graph.nodes:
        if OPERATORS[node.name].kind is Kind.VIEW:
            viewed[node.result] = viewed.get(node.inputs[0], node.inputs[0])
        elif node.name == WHERE and node.inputs[0].size == 1:
            conditions[node.result] = viewed.get(node.inputs[0], node.inputs[0])
    large = {ref for ref in graph.outputs.values() if ref.size > 1}
    branching = {conditions[ref] for ref in large & conditions.keys() if ref.size > FEW}
    return large | {ref for ref in graph.outputs.values() if conditions.get(ref) in branching}
