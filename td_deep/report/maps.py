"""Figures with a mark for each condition: its verdicts as a bar, and the grid as a map."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from td_deep.report.canvas import WIDTH, Drawing, literal, power_of_ten
from td_deep.report.evidence import Evidence
from td_deep.report.selection import KEPT, by_interest, representative
from td_deep.report.style import new_figure
from td_deep.results.digits import number
from td_deep.results.overview import VERDICT_COLORS, Layout, layout

MOST_BARS = 40
_MOST_ROWS, _MOST_COLUMNS = 64, 50
_MOST_ANNOTATED = 12  # columns
_FAINTEST = 1e-12  # of the largest magnitude: all below share one color
_COUNTED = ("diverged", "growing", "undecided", "recovered", "stable")


def verdict_bars(evidence: Evidence) -> Drawing:
    shown = representative(evidence.summary, MOST_BARS)
    figure, [[ax]] = new_figure(1, 1, WIDTH, 1.1 + 0.2 * len(shown))
    rows = np.arange(len(shown))
    stack_verdicts(ax, shown, np.zeros(len(shown)), rows, 1, 0.72)
    ax.hlines(rows, shown["share_low"], shown["share_high"], color="black", linewidth=1)
    ax.plot(shown["share_diverged"], rows, "o", color="black", markersize=3, clip_on=False)
    ax.set_yticks(rows, [literal(label.replace(",", "  ")) for label in shown["label"]], fontsize=7)
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="share of runs")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False)
    verdict_legend(figure, shown)
    caption = (
        "Verdicts of each condition. The dot is the share diverged, and the line its 95% Wilson interval."
    )
    if len(shown) < len(evidence.summary):
        caption += f" {len(shown)} of {len(evidence.summary):,} conditions: {KEPT}."
    return Drawing("share_diverged", f"{caption} {evidence.seeds}", figure)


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
    stack_verdicts(ax, shown, columns - 0.46, rows, 0.92, 0.88)
    verdict_legend(figure, shown)
    caption = f"Verdicts over the grid, each cell divided by the shares of its seeds. {note} {evidence.seeds}"
    yield Drawing("heat_map_diverged", caption, figure)

    score = evidence.score
    values = np.full((len(places.rows), len(places.columns)), np.nan)
    values[rows, columns] = shown[score.name]
    colors = _color_scale(values, score.log, score.worse)
    shades = colors.to_rgba(np.ma.masked_invalid(np.clip(values, colors.norm.vmin, colors.norm.vmax)))
    figure, ax = _frame(places)
    ax.imshow(shades, aspect="auto", interpolation="none")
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


def _frame(places: Layout) -> tuple[Figure, Axes]:
    def names(labels: Sequence[tuple[str, ...]], joint: str) -> list[str]:
        return [joint.join(literal(value, 28) or "–" for value in values) for values in labels]

    longest = max(len(value) for values in places.columns for value in (*values, ""))
    upright = longest * len(places.columns) <= 64
    across = names(places.columns, "\n" if upright else ", ")
    below = 0.12 * len(places.column_keys) if upright else 0.06 * max(map(len, across))
    row_height = min(0.28, max(0.115, 4.5 / len(places.rows)))
    figure, [[ax]] = new_figure(1, 1, WIDTH, 1.1 + below + row_height * len(places.rows))
    sizes = [7 if len(side) <= 30 else 5.5 for side in (places.columns, places.rows)]
    ax.set_xticks(range(len(across)), across, size=sizes[0], rotation=0 if upright else 90)
    ax.set_yticks(range(len(places.rows)), names(places.rows, ", "), size=sizes[1])
    ax.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(places.rows) - 0.5, -0.5))
    ax.set(xlabel=literal(", ".join(places.column_keys)), ylabel=literal(", ".join(places.row_keys)))
    ax.grid(False)
    return figure, ax


def stack_verdicts(
    ax: Axes, summary: pd.DataFrame, left: np.ndarray, rows: np.ndarray, width: float, height: float
) -> None:
    for verdict in _COUNTED:
        right = left + width * (summary[verdict] / summary["replicates"]).to_numpy()
        top, bottom = rows - height / 2, rows + height / 2
        corners = np.transpose([[left, top], [right, top], [right, bottom], [left, bottom]], (2, 0, 1))
        ax.add_collection(
            PolyCollection(corners[right > left], facecolors=VERDICT_COLORS[verdict], linewidths=0)
        )
        left = right


def verdict_legend(figure: Figure, summary: pd.DataFrame) -> None:
    present = [verdict for verdict in _COUNTED if summary[verdict].any()]
    handles = [Patch(color=VERDICT_COLORS[verdict], label=verdict) for verdict in present]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles))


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
