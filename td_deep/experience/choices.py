"""The settings of the `replay` switch."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le

from td_deep.core.settings import Count, Fraction, Natural

Capacity = Annotated[int, Ge(1), Le(10**9)]


@dataclass(frozen=True)
class NoReplay:
    pass


@dataclass(frozen=True)
class UniformReplay:
    capacity: Capacity = 10_000
    warmup: Natural = 0


@dataclass(frozen=True)
class PrioritizedReplay(UniformReplay):
    exponent: Annotated[float, Ge(0), Le(4)] = 0.6
    correction: Fraction = 0.4


@dataclass(frozen=True)
class Offline:
    """Data fixed before learning starts: read from `path`, or else generated."""

    path: str | None = None
    size: Capacity = 10_000
    episodes: Count | None = None  # stop generating after these, if that is sooner
    policy: Literal["behavior", "expert"] = "behavior"
    epsilon: Fraction = 0.1  # the share of the expert's actions that are random
    whole: bool = False  # every update is on all of the data
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)  # the file's column, by role
