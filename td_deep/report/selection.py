"""What to show of a grid that is too large to show whole, and how to arrange it in panels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import pandas as pd

from td_deep.results.grid import Grid, show

MOST_PANELS = 12
MOST_LINES = 6

T = TypeVar("T")


def evenly_spaced(items: Sequence[T], most: int) -> list[T]:
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def is_informative(measured: pd.Series) -> bool:
    """Not unknown throughout, nor zero throughout, as returns are where there are no rewards."""
    return bool(measured.fillna(0).any())


def representative(summary: pd.DataFrame, most: int) -> pd.DataFrame:
    """All rows in grid order, or else `most` of them, evenly spaced from most to least diverged."""
    if len(summary) <= most:
        return summary
    worst_first = summary.sort_values(["share_diverged", "growing"], ascending=False, kind="stable")
    return worst_first.iloc[evenly_spaced(range(len(summary)), most)]


class Panel(NamedTuple):
    title: list[str]
    lines: dict[str, list[str]]  # the conditions of each line, by its name in the legend


class Facets(NamedTuple):
    panels: list[Panel]
    hue: str | None  # the key that the lines within a panel differ in
    legend: list[str]
    note: str  # for the caption, if panels were left out


def arrange(grid: Grid, summary: pd.DataFrame, along: str | None = None) -> Facets:
    """A line per value of one swept key, and a panel per combination of the others but `along`."""
    keys = [key for key in grid.telling if key != along]
    settings = [grid.settings[name] for name in summary["condition"]]
    values = {key: list(dict.fromkeys(show(own.get(key)) for own in settings)) for key in keys}
    hue = next((key for key in reversed(keys) if len(values[key]) <= MOST_LINES), None)
    others = [key for key in keys if key != hue]
    lines: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    shares = defaultdict(list)
    for row, own in zip(summary.itertuples(), settings, strict=True):
        title = tuple(grid.describe(row.condition, others))
        lines[title][show(own.get(hue)) if hue else ""].append(row.condition)
        shares[title].append(row.share_diverged)
    titles, note = list(lines), ""
    if len(titles) > MOST_PANELS:
        titles.sort(key=lambda title: -sum(shares[title]) / len(shares[title]))
        note = f" {MOST_PANELS} of {len(titles):,} panels, evenly spaced from most to least diverged."
    panels = [Panel(list(title), lines[title]) for title in evenly_spaced(titles, MOST_PANELS)]
    return Facets(panels, hue, values[hue] if hue else [""], note)
