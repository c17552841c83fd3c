"""Numbers and settings as people read them."""

import math
from typing import Any

import pandas as pd

from td_deep.results.grid import show


def number(value: float) -> str:
    if math.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value + 0.0:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def setting(value: Any) -> str:
    return "" if pd.isna(value) else printable(show(value))


def printable(text: str) -> str:
    """On one line, with no control characters for a terminal or a typesetter to act on."""
    return "".join(character if character.isprintable() else " " for character in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share_interval(row: Any) -> str:
    """Of one row of `Results.summary`."""
    if not row.replicates:
        return ""
    return "exact" if row.deterministic else f"{100 * row.share_low:.0f}-{row.share_high:.0%}"
