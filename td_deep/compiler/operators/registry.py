"""The table of operations."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from td_deep.compiler.arrays import Array

Handler = Callable[..., Array]


class Kind(enum.Enum):
    CONSTANT = enum.auto()  # reads no elements
    VIEW = enum.auto()
    POINTWISE = enum.auto()
    GATHER = enum.auto()  # reads chosen elements of its first input
    LOOP = enum.auto()  # runs a loop of its own over its inputs
    SHORT_LOOP = enum.auto()  # one that may end early
    PRODUCT = enum.auto()  # reads each element many times


class Operator(NamedTuple):
    kind: Kind
    handler: Handler


OPERATORS: dict[str, Operator] = {}


def overloads(names: str) -> list[str]:
    """`add.Tensor,Scalar neg prims:neg` stands for aten.add.Tensor, aten.add.Scalar, aten.neg.default, ..."""
    found = []
    for name in names.split():
        namespace, _, rest = name.rpartition(":")
        packet, _, kinds = rest.partition(".")
        found += [f"{namespace or 'aten'}.{packet}.{kind}" for kind in (kinds or "default").split(",")]
    return found


def operator(kind: Kind, names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATORS.update(dict.fromkeys(overloads(names), Operator(kind, handler)))
        return handler

    return register
