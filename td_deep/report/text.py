"""Numbers and settings as people read them."""

import math
from typing import Any

import pandas as pd

from td_deep.results.digits import number
from td_deep.results.grid import show
from td_deep.results.results import Results


def estimate(value: float, low: float, high: float) -> str:
    return number(value) + ("" if math.isnan(low) else f" [{number(low)}, {number(high)}]")


def setting(value: Any) -> str:
    return "" if pd.isna(value) else printable(show(value))


def printable(text: str) -> str:
    """On one line, with no control characters for a terminal or a typesetter to act on."""
    return "".join(character if character.isprintable() else " " for character in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verdict_cells(summary: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that every table of conditions leads with."""
    rows = list(summary.itertuples())
    return {
        "diverged": [f"{row.diverged}/{row.replicates}" if row.replicates else "" for row in rows],
        "95% CI": [_interval(row) if row.replicates else "" for row in rows],
        **{
            v: [str(count or "") for count in summary[v]]
            for v in ("growing", "undecided", "recovered", "failed")
        },
    }


def _interval(row: Any) -> str:
    return "exact" if row.deterministic else f"{100 * row.share_low:.0f}-{row.share_high:.0%}"


def failures(results: Results, most: int) -> list[str]:
    """A line per distinct error."""
    groups = list(results.runs[results.runs["verdict"] == "failed"].groupby("error", sort=False))
    lines = []
    for error, runs in groups[:most]:
        first = results.label(runs["condition"].iloc[0])
        lines.append(
            f"{plural(len(runs), 'run')} failed, the first in {first}: {' '.join(error.split())[-500:]}"
        )
    if len(groups) > most:
        lines.append(f"And {plural(len(groups) - most, 'more error')}, in runs.csv.")
    return lines
