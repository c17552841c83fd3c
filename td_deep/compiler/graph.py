"""A traced function: a flat list of tensor operations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

GUARD = "guard"  # the output that says whether the others apply


class Unsupported(Exception):
    """The function does something that no code can be generated for. Another route can run it."""


@dataclass(frozen=True, eq=False)
class Ref:
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Node:
    name: str  # with its namespace and overload, such as aten.add.Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Ref]
    result: Ref
    writes_input: bool = False


@dataclass
class Graph:
    inputs: dict[str, Ref] = field(default_factory=dict)
    constants: dict[str, Tensor] = field(default_factory=dict)  # inputs that the function closed over
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Ref] = field(default_factory=dict)

    def describe(self) -> str:
        """All that the generated code depends on. The contents of tensors are not part of it."""
        numbers: dict[Ref, int] = {}

        def name(ref: Ref) -> Any:
            return numbers.setdefault(ref, len(numbers)), ref.shape, ref.dtype

        nodes = [(n.name, n.args, n.kwargs, n.result, n.writes_input) for n in self.nodes]
        return repr(substitute(Ref, name, (self.inputs, nodes, self.outputs)))


def substitute(kind: type, change: Callable[[Any], Any], arguments: Any) -> Any:
    """The arguments of an operation, with each one of a kind changed."""
    if isinstance(arguments, kind):
        return change(arguments)
    if isinstance(arguments, dict):
        return {name: substitute(kind, change, part) for name, part in arguments.items()}
    if isinstance(arguments, tuple | list):
        return tuple([substitute(kind, change, part) for part in arguments])
    return arguments
