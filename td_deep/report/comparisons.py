"""Figures that set conditions side by side."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import PercentFormatter

from td_deep.report.canvas import WIDTH, Drawing, literal, wrapped
from td_deep.report.differences import SHARE, Differences, title
from td_deep.report.evidence import Evidence, Measure
from td_deep.report.selection import evenly_spaced, representative
from td_deep.report.style import GUIDE, PALETTE, VERDICT_COLORS, capped, new_figure
from td_deep.report.text import number

MOST_BARS = 40
_MOST_MAPS = 6
_MOST_CELLS = 32  # along one side
_MOST_TICKS = 8


def share_diverged(evidence: Evidence) -> Drawing:
    shown = representative(evidence.summary, MOST_BARS)
    figure, [[ax]] = new_figure(1, 1, WIDTH, 1.1 + 0.2 * len(shown))
    rows, left = np.arange(len(shown)), np.zeros(len(shown))
    for verdict in ("diverged", "growing", "recovered", "stable"):
        share = (shown[verdict] / shown["replicates"]).to_numpy()
        fade = 0.25 if verdict == "stable" else 1
        ax.barh(rows, share, 0.72, left, color=VERDICT_COLORS[verdict], alpha=fade, label=verdict)
        left = left + share
    ax.hlines(rows, shown["share_low"], shown["share_high"], color="black", linewidth=1)
    ax.plot(shown["share_diverged"], rows, "o", color="black", markersize=3, clip_on=False)
    ax.set_yticks(rows, [literal(label.replace(",", "  ")) for label in shown["label"]], fontsize=7)
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="share of runs")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False)
    figure.legend(loc="outside upper right", ncols=4)
    caption = (
        "Verdicts of each condition. The dot is the share diverged, and the line its 95% Wilson interval."
    )
    if len(shown) < len(evidence.summary):
        caption += f" {len(shown)} of {len(evidence.summary):,} conditions, evenly spaced by that share."
    return Drawing("share_diverged", f"{caption} {evidence.seeds}", figure)


def heat_maps(evidence: Evidence) -> Iterator[Drawing]:
    grid = evidence.grid
    keys = sorted(grid.telling, key=lambda key: -len(grid.values[key]))
    pairs = list(itertools.islice(itertools.combinations(keys, 2), _MOST_MAPS))
    places = {key: _places(evidence, key) for key in {key for pair in pairs for key in pair}}
    pairs = [(x, y) for x, y in pairs if (places[x].notna() & places[y].notna()).any()]
    if not pairs:
        return
    columns = 1 if len(pairs) == 1 else 2 if len(pairs) in (2, 4) else 3
    rows = math.ceil(len(pairs) / columns)
    for measure in (SHARE, evidence.score):
        maps = [_cells(evidence, measure, places[x], places[y]) for x, y in pairs]
        colors = _color_scale(measure, np.concatenate([cells.to_numpy().ravel() for cells in maps]))
        figure, axes = new_figure(rows, columns, WIDTH, 3.6 if columns == 1 else 0.6 + 2.2 * rows)
        for ax, cells, (x, y) in zip(axes.flat, maps, pairs, strict=False):
            _draw_map(ax, cells, colors, measure, annotate=max(cells.shape) <= 16 // columns)
            ax.set(xlabel=literal(x), ylabel=literal(y))
        for ax in axes.flat[len(pairs) :]:
            ax.set_visible(False)
        ticks = PercentFormatter(1) if measure is SHARE else None
        figure.colorbar(colors, ax=axes, label=measure.title, aspect=25 * rows, format=ticks)
        statistic = "Share of runs that diverged" if measure is SHARE else f"Median final {measure.title}"
        pooling = ", pooled over the other swept settings" if len(keys) > 2 else ""
        caption = f"{statistic} for each pair of values{pooling}. Cells have no interval. {evidence.seeds}"
        yield Drawing(f"heat_map_{measure.column}", caption, figure)


def _places(evidence: Evidence, key: str) -> pd.Series:
    """Each run's place along a heat map's side."""
    ranges = evidence.grid.ranges(key, _MOST_CELLS)
    spans = evidence.runs["condition"].map({name: span for span, members in ranges for name in members})
    return spans.astype(pd.CategoricalDtype(list(dict.fromkeys(span for span, _ in ranges))))


def _cells(evidence: Evidence, measure: Measure, x: pd.Series, y: pd.Series) -> pd.DataFrame:
    groups = evidence.runs[measure.column].groupby([y.rename("y"), x.rename("x")], observed=False)
    return (groups.mean() if measure is SHARE else groups.median()).unstack()


def _color_scale(measure: Measure, values: np.ndarray) -> ScalarMappable:
    """Darker is worse."""
    if measure is SHARE:
        return ScalarMappable(Normalize(0, 1), "Oranges")
    known = capped(values[~np.isnan(values)]) if measure.log else values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (1, 1)
    if measure.log:
        return ScalarMappable(LogNorm(low, max(high, 2 * low)), "viridis_r")
    return ScalarMappable(Normalize(low, high if high > low else low + 1), "viridis")


def _draw_map(
    ax: Axes, cells: pd.DataFrame, colors: ScalarMappable, measure: Measure, annotate: bool
) -> None:
    values = cells.to_numpy(float)
    shades = colors.to_rgba(np.ma.masked_invalid(np.clip(values, colors.norm.vmin, colors.norm.vmax)))
    ax.imshow(shades, origin="lower", aspect="auto", interpolation="none")
    ax.grid(False)
    for axis, names in ((ax.xaxis, cells.columns), (ax.yaxis, cells.index)):
        ticks = evenly_spaced(range(len(names)), _MOST_TICKS)
        axis.set_ticks(ticks, [literal(names[tick], 24) for tick in ticks], fontsize=7)
    if sum(map(len, cells.columns[:_MOST_TICKS])) > 20:
        ax.tick_params(axis="x", labelrotation=90)
    for (row, column), value in np.ndenumerate(values):
        if annotate and not np.isnan(value):
            ink = "black" if shades[row, column, :3].mean() > 0.45 else "white"
            text = f"{value:.0%}" if measure is SHARE else number(float(f"{value:.2g}"))
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=6.5)


def paired_differences(compared: Differences) -> Drawing:
    table = compared.table
    shown = table.iloc[evenly_spaced(range(len(table)), MOST_BARS)]
    measures = [measure for measure in compared.measures if shown[measure.column].notna().any()]
    figure, [axes] = new_figure(1, len(measures), WIDTH, 1.0 + 0.24 * len(shown), sharey=True)
    rows = np.arange(len(shown))
    for ax, measure in zip(axes, measures, strict=True):
        ax.axvline(0, color=GUIDE, linewidth=0.7)
        ax.hlines(rows, shown[f"{measure.column}_low"], shown[f"{measure.column}_high"], color=PALETTE[0])
        ax.plot(shown[measure.column], rows, "o", color=PALETTE[0], markersize=3)
        ax.set_xlabel(wrapped(f"Δ {title(measure)}".split(), 22).replace("  ", " "), fontsize=8)
        ax.tick_params(labelsize=7)
    contexts = [literal(context, 56) for context in shown["context"]]
    names = [f"{literal(c, 56)}\n{x}".rstrip() for c, x in zip(shown["change"], contexts, strict=True)]
    axes[0].set_yticks(rows, names, fontsize=6)
    axes[0].set_ylim(len(rows) - 0.4, -0.6)
    note = (
        f" {len(shown)} of the table's {len(table)} rows, evenly spaced." if len(shown) < len(table) else ""
    )
    return Drawing("differences", compared.caption + note, figure)
