"""What to show of a grid that is too large to show whole, and how to arrange it in panels."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from td_deep.results.grid import Grid, show
from td_deep.views.overview import TROUBLES, worst_first

MOST_PANELS = 12
MOST_LINES = 6
STEP_SIZE = "optimizer.lr"
KEPT = "the worst of each kind of outcome"


def by_interest(summary: pd.DataFrame) -> pd.DataFrame:
    """Each mix of troubles takes a turn, worst first. Past the worst of them, calm conditions come last."""
    kinds = (worst_first(summary)[TROUBLES] > 0) @ 2 ** np.arange(len(TROUBLES))
    turns = kinds.groupby(kinds).cumcount()
    return summary.loc[turns.mask((kinds == 0) & (turns > 0), np.inf).sort_values(kind="stable").index]


def representative(summary: pd.DataFrame, most: int) -> pd.DataFrame:
    """All rows in grid order, or else the `most` that keep the findings, the worst first."""
    if len(summary) <= most:
        return summary
    return worst_first(by_interest(summary).head(most))


class Hue(NamedTuple):
    """The one key whose values the colors of a report's lines stand for."""

    key: str | None
    values: list[str]


def choose_hue(grid: Grid) -> Hue:
    few = [key for key in reversed(grid.telling) if len(grid.values[key]) < MOST_LINES + 1]
    key = min(few, key=lambda key: key == STEP_SIZE, default=None)  # which some figures have as an axis
    if key is None:
        return Hue(None, [])
    present = {show(settings.get(key)) for settings in grid.settings.values()}
    return Hue(key, [name for name in dict.fromkeys(map(show, [*grid.values[key], None])) if name in present])


class Panel(NamedTuple):
    title: list[str]
    lines: dict[str, list[str]]  # the conditions of each line, by its name in the legend


class Facets(NamedTuple):
    panels: list[Panel]
    hue: Hue
    note: str  # for the caption, if panels were left out


def arrange(grid: Grid, summary: pd.DataFrame, hue: Hue, along: str | None = None) -> Facets:
    """A line per value of the hue's key, and a panel per combination of the others but `along`."""
    hue = Hue(None, []) if hue.key == along else hue
    others = [key for key in grid.telling if key not in (along, hue.key)]
    titles = {name: tuple(grid.describe(name, others)) for name in summary["condition"]}
    lines: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, title in titles.items():
        lines[title][show(grid.settings[name].get(hue.key)) if hue.key else ""].append(name)
    shown, note = list(lines), ""
    if len(shown) > MOST_PANELS:
        note = f" {MOST_PANELS} of {len(shown):,} panels: {KEPT}."
        shown = list(dict.fromkeys(titles[name] for name in by_interest(summary)["condition"]))[:MOST_PANELS]
    return Facets([Panel(list(title), lines[title]) for title in shown], hue, note)
