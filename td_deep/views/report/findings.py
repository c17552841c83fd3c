"""What a study's check returns."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from td_deep.results.results import Results


class Finding(NamedTuple):
    statement: str
    outcome: Literal["supported", "contradicted", "undecided"]
    evidence: str  # the numbers that decide it

    @classmethod
    def check(cls, statement: str, holds: bool, evidence: str) -> Self:
        return cls(statement, "supported" if holds else "contradicted", evidence)

    @classmethod
    def positive(cls, statement: str, low: float, high: float, evidence: str) -> Self:
        """For a statement that an effect is above zero, given an interval for the effect."""
        return cls(
            statement, "supported" if low > 0 else "contradicted" if high < 0 else "undecided", evidence
        )

    @classmethod
    def equivalent(cls, statement: str, low: float, high: float, margin: float, evidence: str) -> Self:
        """For a statement that a gap is within `margin` of zero. Too wide an interval leaves it undecided."""
        farthest, nearest = np.maximum(-low, high), np.maximum(low, -high)
        return cls.positive(statement, margin - farthest, margin - nearest, evidence)


def runs_where(results: Results, **settings: Any) -> pd.DataFrame:
    """The runs with these settings, where `rule__n` stands for `rule.n` and a list for any of its values.

    Raises LookupError if there are none, which tells a study's caller that the grid is incomplete.
    """
    chosen = pd.Series(True, results.runs.index)
    for key, value in settings.items():
        chosen &= results.setting(key.replace("__", ".")).isin(value if isinstance(value, list) else [value])
    if not chosen.any():
        raise LookupError(f"no run has {', '.join(f'{key}={value}' for key, value in settings.items())}")
    return results.runs[chosen]
