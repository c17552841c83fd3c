"""Settings of a whole launch. They say where and how runs train, not what they compute."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from annotated_types import Ge, Le, Lt

from td_deep.core.settings import Count, NonNegative, Positive
from td_deep.results.records import AskedAs

MOST_RUNS = 1_000_000
MOST_CONDITIONS = 20_000

FollowUp = Annotated[int, Ge(1), Le(2**20)]


@dataclass(frozen=True)
class Options:
    out: str | None = None
    follow_up: FollowUp = 1
    reuse: Literal["same", "any"] = "same"
    keep_gb: NonNegative = 1.0
    device: str = "auto"
    route: Literal["auto", "native", "compiled", "eager"] = "auto"
    memory_gb: Positive | None = None
    pack_size: Count | None = None
    checkpoint_seconds: NonNegative = 30.0
    dry_run: bool = False
    quiet: bool = False
    verbose: bool = False
    debug: bool = False
    metric: str = "peak_ratio"
    study: str | None = None


@dataclass(frozen=True)
class Seeds:
    seed: Annotated[int, Ge(0), Lt(2**62)]
    seeds: Annotated[int, Ge(1), Le(MOST_RUNS)]


class Request(NamedTuple):
    config: dict[str, Any]  # of one condition, resolved
    seeds: Any  # an iterable of whole numbers
    follow_up: Any = None  # in place of the launch's
    asked_as: AskedAs = AskedAs()
