"""The table of operations."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from td_deep.population.native.arrays import Array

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


def operator(kind: Kind, *names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATORS.update(dict.fromkeys(names, Operator(kind, handler)))
        return handler

    return register
