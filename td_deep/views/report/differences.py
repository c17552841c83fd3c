"""Differences between conditions that differ in one setting, paired by seed."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from td_deep.results.comparison import paired_rows
from td_deep.results.records import BLEW_UP
from td_deep.results.scores import TASK_KEYS, Score
from td_deep.results.statistics import mean_interval, share_gap
from td_deep.views.report.canvas import WIDTH, Drawing, literal, told_apart, wrapped
from td_deep.views.report.evidence import Evidence
from td_deep.views.style import GUIDE, INK, new_figure

MOST_PAIRS = 400  # in the page and in LaTeX
_MOST_DRAWN, _MOST_PANELS = 30, 4
SHARE = Score("blew_up", worse=1)


class Pair(NamedTuple):
    baseline: str
    condition: str
    change: str
    context: str


class Differences(NamedTuple):
    table: pd.DataFrame  # a row per pair; for each measure, its mean difference and interval
    measures: list[Score]
    caption: str

    def clearest(self, most: int) -> tuple[pd.DataFrame, str]:
        """In the table's order, with a note for the caption if any were left out."""
        table = self.table
        if len(table) <= most:
            return table, ""
        sizes = pd.DataFrame({measure.name: table[measure.name].abs() for measure in self.measures[:2]})
        order = sizes.sort_values(list(sizes), ascending=False, kind="stable").index
        by = f"in the share that blew up, and then in {self.measures[1].title}"
        return table.loc[
            order[:most]
        ].sort_index(), f" {most} of {len(table):,} comparisons: the largest {by}."


def pairs(evidence: Evidence) -> list[Pair]:
    """Each value of each swept key against its first, with the other keys held fixed.

    Problems are not set against each other, since their numbers are in different units.
    """
    grid, found = evidence.grid, []
    for key in grid.telling:
        own = [other for other in grid.telling if other == key or other.startswith(f"{key}.")]
        held = [other for other in grid.telling if other not in own]
        cells = defaultdict(list)
        for name in evidence.summary["condition"]:
            task = [str(grid.settings[name].get(other)) for other in TASK_KEYS]
            cells[", ".join(grid.describe(name, held)), *task].append(name)
        for (context, *_), (baseline, *others) in cells.items():
            for name in others:
                if grid.settings[name].get(key) != grid.settings[baseline].get(key):
                    new, old = (", ".join(grid.describe(c, own)) or f"{key}=null" for c in (name, baseline))
                    found.append(Pair(baseline, name, f"{new} vs {old.removeprefix(f'{key}=')}", context))
    return found


def compare(evidence: Evidence) -> Differences:
    runs, rows = evidence.runs, []
    seeds, blew_up = runs["seed"].to_numpy(), runs["outcome"].isin(BLEW_UP).to_numpy()
    scores = {measure: runs[measure.name].to_numpy(float) for measure in evidence.measures}
    for pair in pairs(evidence):
        old, new = evidence.rows[pair.baseline], evidence.rows[pair.condition]
        exact = {pair.baseline, pair.condition} & evidence.exact
        in_old, in_new = paired_rows(seeds[old], seeds[new], bool(exact))
        old, new = old[in_old], new[in_new]
        if len(old):
            gap = blew_up[new].mean() - blew_up[old].mean()
            found = {
                SHARE: (
                    gap,
                    *((np.nan, np.nan) if len(exact) == 2 else share_gap(blew_up[new], blew_up[old])),
                )
            }
            for measure, values in scores.items():
                gaps = measure.gaps(values[new], values[old])
                gaps = gaps[~np.isnan(gaps)]
                with np.errstate(invalid="ignore"):
                    found[measure] = gaps.mean() if len(gaps) else np.nan, *mean_interval(gaps)
            row = pair._asdict() | {"pairs": len(old)}
            for measure, numbers in found.items():
                row |= {
                    measure.name + end: value
                    for end, value in zip(("", "_low", "_high"), numbers, strict=True)
                }
            rows.append(row)
    caption = (
        "Mean difference between conditions that differ in one setting, paired by seed, with 95% intervals "
        "(Newcombe's for shares, else Student's), not corrected for multiple comparisons. "
        "Magnitudes are compared as log10; "
        "inf means that only one side of some pair overflowed, or reached zero. "
    )
    return Differences(pd.DataFrame(rows), [SHARE, *evidence.measures], caption + evidence.seeds)


def title(measure: Score) -> str:
    return (
        "share blown up" if measure is SHARE else f"log10 {measure.title}" if measure.log else measure.title
    )


def drawing(compared: Differences) -> Drawing:
    shown, note = compared.clearest(_MOST_DRAWN)
    measures = [measure for measure in compared.measures if shown[measure.name].notna().any()][:_MOST_PANELS]
    figure, [axes] = new_figure(1, len(measures), WIDTH, 1.0 + 0.24 * len(shown), sharey=True)
    rows = np.arange(len(shown))
    for ax, measure in zip(axes, measures, strict=True):
        values = shown[measure.name].to_numpy()
        ax.axvline(0, color=GUIDE, linewidth=0.7)
        ax.hlines(rows, shown[f"{measure.name}_low"], shown[f"{measure.name}_high"], color=INK, linewidth=1)
        ax.plot(values, rows, "o", color=INK, markersize=3)
        for edge, infinity, marker in ((0, -np.inf, "<"), (1, np.inf, ">")):
            beyond = rows[values == infinity]
            ax.plot(
                [edge] * len(beyond),
                beyond,
                marker,
                color=INK,
                markersize=4,
                transform=ax.get_yaxis_transform(),
                clip_on=not len(beyond),
            )
        ax.set_xlabel(wrapped(literal(f"Δ {title(measure)}").split(), 16).replace("  ", " "), fontsize=8)
        ax.tick_params(labelsize=7)
    changes, contexts = (told_apart(shown[column], 56) for column in ("change", "context"))
    names = [f"{change}\n{context}".rstrip() for change, context in zip(changes, contexts, strict=True)]
    axes[0].set_yticks(rows, names, fontsize=6)
    axes[0].set_ylim(len(rows) - 0.4, -0.6)
    return Drawing("differences", f"{compared.caption} An arrow is an infinite difference.{note}", figure)
