"""What a search may try, and for how long."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from td_deep.core.settings import Count, Natural, Positive


@dataclass(frozen=True)
class Limits:
    seconds: Positive | None = 60.0  # of searching; what is found is then shrunk and confirmed
    problems: Count | None = None  # stop after so many, if that is sooner
    seed: Natural = 0
    known: bool = True  # try the known counterexamples first
    states: Annotated[int, Ge(1), Le(16)] = 4  # at most, beside a terminal one
    features: Annotated[int, Ge(1), Le(16)] = 3  # at most
    sampling: Literal["any", "policy", "weights"] = "any"  # what makes the data off-policy
    max_ratio: Annotated[float, Ge(1)] | None = None  # of the target's chance of an action to the behavior's
    feature_length: Annotated[float, Ge(1), Le(10**4)] = 100.0  # of a state's features, at most
    unit_features: bool = False  # every state's features have length 1
    endings: bool = True  # episodes may end
