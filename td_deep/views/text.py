"""Numbers and settings as people read them."""

import math
from typing import Any

import pandas as pd

from td_deep.results.digits import number, plural, printable
from td_deep.results.grid import Grid, show
from td_deep.results.results import Results


def estimate(value: float, low: float, high: float) -> str:
    return number(value) + ("" if math.isnan(low) else f" [{number(low)}, {number(high)}]")


def setting(value: Any) -> str:
    return "" if pd.isna(value) else printable(show(value))


def name_columns(grid: Grid, summary: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that tell a table's conditions apart."""
    columns = {key: [setting(value) for value in summary[key]] for key in grid.telling}
    if len(set(zip(*columns.values(), strict=True))) < len(summary):
        return {"condition": [printable(label) for label in summary["label"]]}
    return columns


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


def duration(seconds: float) -> str:
    """In the largest unit of which there are two."""
    units = (("year", 3.156e7), ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next((pair for pair in units if seconds >= 2 * pair[1]), units[-1])
    return f"{max(seconds / size, 2):,.0f} {unit}s"
