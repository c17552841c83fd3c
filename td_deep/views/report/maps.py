"""Figures with a mark for each condition: its outcomes as a bar, and the grid as a map."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from td_deep.results.digits import number, spaced
from td_deep.views.layout import SIDES, GridLayout, layout, outline
from td_deep.views.report.canvas import WIDTH, Drawing, literal, power_of_ten, told_apart, wrapped
from td_deep.views.report.evidence import Evidence
from td_deep.views.report.selection import KEPT, by_interest, representative
from td_deep.views.style import INK, new_figure
from td_deep.views.text import name_columns
from td_deep.views.wording import OUTCOME_COLORS, VERDICT_COLORS, spoken

MOST_BARS = 40
_LONGEST_LABEL = 70
_MOST_ROWS, _MOST_COLUMNS = 64, 50
_MOST_ANNOTATED = 12  # columns
_FAINTEST = 1e-12  # of the largest magnitude: all below share one color
_OUTCOMES = ("out_of_range", "came_back", "in_range")
_VERDICTS = ("diverged", "growing", "undecided", "recovered", "stable")
_STRIP = 0.22  # of a bar's height
_BANDS = "divided by its seeds' outcomes, over a strip for their outlook"


def outcome_bars(evidence: Evidence) -> Drawing:
    shown = representative(evidence.summary, MOST_BARS)
    figure, [[ax]] = new_figure(1, 1, WIDTH, 1.4 + 0.2 * len(shown))
    rows = np.arange(len(shown))
    stack_outcomes(ax, shown, np.zeros(len(shown)), rows, 1, 0.78)
    middles = rows - 0.78 * _STRIP / 2
    ax.hlines(middles, shown["blew_up_low"], shown["blew_up_high"], color="black", linewidth=1)
    ax.plot(shown["share_blew_up"], middles, "o", color="black", markersize=3, clip_on=False)
    labels, names = [spaced(label) for label in shown["label"]], name_columns(evidence.grid, shown)
    if max(map(len, labels)) > _LONGEST_LABEL:  # the keys are then named once
        labels = [", ".join(value or "–" for value in values) for values in zip(*names.values(), strict=True)]
        figure.supxlabel(wrapped(["Rows:", literal(", ".join(names), 400)], 120), x=0.01, ha="left", size=7)
    ax.set_yticks(rows, told_apart(labels, _LONGEST_LABEL), fontsize=7)
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="share of runs")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False)
    outcome_legend(figure, shown)
    caption = (
        f"Each condition, {_BANDS}. The dot is the share that blew up, and the line its 95% Wilson interval."
    )
    if len(shown) < len(evidence.summary):
        caption += f" {len(shown)} of {len(evidence.summary):,} conditions: {KEPT}."
    return Drawing("outcomes", f"{caption} {evidence.seeds}", figure)


def maps(evidence: Evidence) -> Iterator[Drawing]:
    if len(evidence.grid.telling) < 2:
        return
    shown = _fitting(evidence)
    places = layout(evidence.grid, list(shown["condition"]))
    rows, columns = np.transpose([places.cells[name] for name in shown["condition"]])
    note = "Each cell is one condition: nothing is pooled."
    if len(shown) < len(evidence.summary):
        note += f" {len(shown):,} of {len(evidence.summary):,} conditions: the rows and columns with {KEPT}."

    figure, ax = _frame(places)
    stack_outcomes(ax, shown, columns - 0.46, rows, 0.92, 0.86)
    outcome_legend(figure, shown)
    if _draw_boundary(ax, places, shown):
        note += " The outline is where exact theory says that the method diverges."
    yield Drawing("heat_map_outcomes", f"The grid, with each cell {_BANDS}. {note} {evidence.seeds}", figure)

    score = evidence.score
    values = np.full((len(places.rows), len(places.columns)), np.nan)
    values[rows, columns] = shown[score.name]
    colors = _color_scale(values, score.log, score.worse)
    shades = colors.to_rgba(np.ma.masked_invalid(np.clip(values, colors.norm.vmin, colors.norm.vmax)))
    figure, ax = _frame(places)
    ax.imshow(shades, aspect="auto", interpolation="none")
    _draw_boundary(ax, places, shown)
    for row, column in zip(rows, columns, strict=True):
        if len(places.columns) <= _MOST_ANNOTATED:
            ink = "black" if shades[row, column, :3].mean() > 0.45 else "white"
            ax.text(column, row, number(values[row, column]), ha="center", va="center", color=ink, size=6.5)
    bar = figure.colorbar(
        colors, ax=ax, label=literal(score.title), format=power_of_ten if score.log else None
    )
    bar.minorticks_off()
    caption = f"Median final {score.title}{'; darker is worse' * bool(score.worse)}. {note} {evidence.seeds}"
    yield Drawing(f"heat_map_{score.name}", caption, figure)


def _draw_boundary(ax: Axes, places: GridLayout, summary: pd.DataFrame) -> bool:
    """Whether theory says that any of these conditions diverges."""
    segments = []
    for name, sides in outline(places, summary.loc[summary["predicted"] == "diverges", "condition"]).items():
        for down, across in map(SIDES.__getitem__, sides):
            y, x = np.add(places.cells[name], (down / 2, across / 2))
            segments.append([(x - down / 2, y - across / 2), (x + down / 2, y + across / 2)])
    lines = LineCollection(
        segments, colors=INK, linewidths=1.6, capstyle="projecting", clip_on=False, zorder=3
    )
    ax.add_collection(lines, autolim=False)
    lines.set_in_layout(False)
    return bool(segments)


def _fitting(evidence: Evidence) -> pd.DataFrame:
    """The conditions in as many rows and columns as can each have a label."""
    summary = evidence.summary
    cells = layout(evidence.grid, list(summary["condition"])).cells
    ranked = [cells[name] for name in by_interest(summary)["condition"]]
    rows, columns = (
        set(list(dict.fromkeys(side))[:most])
        for side, most in zip(zip(*ranked, strict=True), (_MOST_ROWS, _MOST_COLUMNS), strict=True)
    )
    return summary[[cells[name][0] in rows and cells[name][1] in columns for name in summary["condition"]]]


def _frame(places: GridLayout) -> tuple[Figure, Axes]:
    def names(labels: Sequence[tuple[str, ...]], joint: str) -> list[str]:
        by_key = [told_apart(values, 28) for values in zip(*labels, strict=True)]
        return [joint.join(key[at] or "–" for key in by_key) for at in range(len(labels))]

    longest = max(len(value) for values in places.columns for value in (*values, ""))
    upright = longest * len(places.columns) <= 64
    across = names(places.columns, "\n" if upright else ", ")
    below = 0.12 * len(places.column_keys) if upright else 0.06 * max(map(len, across))
    row_height = min(0.28, max(0.115, 4.5 / len(places.rows)))
    figure, [[ax]] = new_figure(1, 1, WIDTH, 1.4 + below + row_height * len(places.rows))
    sizes = [7 if len(side) <= 30 else 5.5 for side in (places.columns, places.rows)]
    ax.set_xticks(range(len(across)), across, size=sizes[0], rotation=0 if upright else 90)
    ax.set_yticks(range(len(places.rows)), names(places.rows, ", "), size=sizes[1])
    ax.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(places.rows) - 0.5, -0.5))
    ax.set(xlabel=literal(", ".join(places.column_keys)), ylabel=literal(", ".join(places.row_keys)))
    ax.grid(False)
    return figure, ax


def stack_outcomes(
    ax: Axes, summary: pd.DataFrame, left: np.ndarray, rows: np.ndarray, width: float, height: float
) -> None:
    """With the outlook as a strip below, so that a run that is in range but undecided does not look safe."""
    top, bottom = rows - height / 2, rows + height / 2
    cut = bottom - height * _STRIP
    bands = (_OUTCOMES, OUTCOME_COLORS, top, cut - height / 25), (_VERDICTS, VERDICT_COLORS, cut, bottom)
    for words, colors, upper, lower in bands:
        start = left
        for word in words:
            end = start + width * (summary[word] / summary["replicates"]).to_numpy()
            corners = np.transpose([[start, upper], [end, upper], [end, lower], [start, lower]], (2, 0, 1))
            ax.add_collection(PolyCollection(corners[end > start], facecolors=colors[word], linewidths=0))
            start = end


def outcome_legend(figure: Figure, summary: pd.DataFrame) -> None:
    legends: list[tuple[str, Sequence[str], dict[str, str], Any]] = [
        ("outcome", _OUTCOMES, OUTCOME_COLORS, "outside upper left"),
        ("outlook (strip)", _VERDICTS, VERDICT_COLORS, "outside upper right"),
    ]
    for title, words, colors, place in legends:
        handles = [Patch(color=colors[word], label=spoken(word)) for word in words if summary[word].any()]
        tight: dict[str, Any] = {
            "handlelength": 1,
            "handletextpad": 0.4,
            "columnspacing": 0.9,
            "title_fontsize": 8,
        }
        figure.legend(handles=handles, title=title, loc=place, ncols=len(handles), **tight)


def _color_scale(values: np.ndarray, log: bool, worse: int) -> ScalarMappable:
    """In blues, since the warm colors are the verdicts'."""
    known = values[np.isfinite(values) & ((values > 0) | (not log))]
    low, high = (
        np.clip([known.min(), known.max()], 1e-200 if log else -1e200, 1e200) if len(known) else (1, 1)
    )
    scale = (
        LogNorm(max(low, high * _FAINTEST), max(high, 10 * low))
        if log
        else Normalize(low, high if high > low else low + 1)
    )
    return ScalarMappable(scale, "GnBu_r" if worse < 0 else "GnBu")
