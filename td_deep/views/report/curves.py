"""Figures along training steps, and along the step size."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from td_deep.results.curves import gather, whole_curve
from td_deep.results.grid import Grid
from td_deep.results.packs import logged_points
from td_deep.results.scores import TASK_KEYS, UNITLESS, Score, score_named
from td_deep.results.statistics import kaplan_meier, known_quantiles, wilson
from td_deep.views.report.canvas import Drawing, draw_facets
from td_deep.views.report.evidence import Evidence
from td_deep.views.report.selection import STEP_SIZE, Facets, arrange
from td_deep.views.style import GUIDE, draw_known_band, draw_line, frame_log_axis, on_axis

Style = dict[str, Any]
_MOST_POINTS = 2000
_RATIO = score_named("value_ratio")
_BAND = "median, and a band from the 10th to the 90th percentile over seeds"
_FRAME = " What goes very far leaves the frame, and a cross at its edge is overflow."
_GUIDES = " The solid gray line is the bound, and the dashed one the threshold."
_MOST_FOLLOWED = 32  # seeds of one condition


def learning_curves(evidence: Evidence) -> Iterator[Drawing]:
    runs = evidence.results.select(evidence.runs["run_id"])
    for measure in dict.fromkeys([_RATIO, *evidence.measures]):
        if measure.name != "peak_ratio" and len(logged_points(runs, measure.name)):
            yield _learning_curve(evidence, measure)


def _learning_curve(evidence: Evidence, measure: Score) -> Drawing:
    run_ids = evidence.runs["run_id"].to_numpy()

    def draw(ax: Axes, conditions: list[str], style: Style) -> None:
        for name in conditions:
            runs = evidence.results.select(run_ids[evidence.rows[name]])
            points, values = gather(runs, measure.name, most_points=_MOST_POINTS)
            if measure.log:  # a start at zero has no logarithm
                values[:, (values == 0).all(axis=0) & (points == 0)] = np.nan
            if not np.isnan(values).all():
                draw_known_band(ax, points, values, None, log=measure.log, **style)
            if measure == _RATIO:
                draw_threshold(ax, evidence.grid, name)

    facets = arrange(evidence.grid, evidence.summary, evidence.hue)
    figure = _figure(evidence, facets, draw, "step", measure, evidence.runs["steps"].nunique() == 1)
    notes = f" The dotted line is the worst seed.{_FRAME}" if measure.log else ""
    notes += _GUIDES * (measure == _RATIO)
    if evidence.summary["followed"].any():
        notes += " This stops at the runs' own steps, before they were followed up."
    title = measure.title[0].upper() + measure.title[1:]
    caption = f"{title} during training: {_BAND}.{notes}{facets.note} {evidence.seeds}"
    return Drawing("curves_max_value" if measure == _RATIO else f"curves_{measure.name}", caption, figure)


def draw_threshold(ax: Axes, grid: Grid, condition: str) -> None:
    ax.axhline(1, color=GUIDE, linewidth=0.6)
    ax.axhline(
        grid.settings[condition].get("divergence_factor", 10), color=GUIDE, linewidth=0.6, linestyle="--"
    )


def follow_ups(evidence: Evidence) -> Iterator[Drawing]:
    """Seed by seed, since a median of only the runs that went on would mislead."""
    summary, run_ids = evidence.summary[evidence.summary["followed"] > 0], evidence.runs["run_id"].to_numpy()
    if summary.empty:
        return

    def draw(ax: Axes, conditions: list[str], style: Style) -> None:
        ax.set_yscale("log")
        for name in conditions:
            runs = [run for run in evidence.results.select(run_ids[evidence.rows[name]]) if run.follow_ups]
            for run in sorted(runs, key=lambda run: -run.row["followed_peak_ratio"])[:_MOST_FOLLOWED]:
                draw_line(ax, *whole_curve(run, _RATIO.name, _MOST_POINTS), True, **style, linewidth=0.7)
            ax.axvline(runs[0].pack.array("points", "curves")[-1], color=GUIDE, linewidth=0.7, linestyle=":")
            draw_threshold(ax, evidence.grid, name)

    facets = arrange(evidence.grid, summary, evidence.hue)
    figure = _figure(evidence, facets, draw, "step", _RATIO, evidence.runs["steps"].nunique() == 1)
    highest = f" Of each condition, the {_MOST_FOLLOWED} highest." * int(
        summary["followed"].max() > _MOST_FOLLOWED
    )
    caption = (
        "Each run that was followed up, from the dotted line until it was decided or last seen."
        f"{highest}{_GUIDES}{_FRAME}{facets.note} {evidence.seeds}"
    )
    yield Drawing("follow_up", caption, figure)


def _figure(
    evidence: Evidence,
    facets: Facets,
    draw: Callable[[Axes, list[str], Style], None],
    x_title: str,
    measure: Score,
    share_x: bool,
) -> Figure:
    """Different problems share an axis only for a number that has no unit."""
    has_unit = measure.name not in UNITLESS
    share_y = not has_unit or all(len(evidence.grid.values.get(key, ())) < 2 for key in TASK_KEYS)
    scale = (evidence.runs["bound"].median() if has_unit else 1.0) or 1.0

    def finish(ax: Axes) -> None:
        if ax.get_yscale() == "log":
            frame_log_axis(ax, scale)

    return draw_facets(facets, draw, x_title, measure.title, share_x, share_y, finish)


def time_to_divergence(evidence: Evidence) -> Drawing:
    crossed_at, horizons = evidence.runs["followed_diverged_at"].to_numpy(float), evidence.horizons

    def draw(ax: Axes, conditions: list[str], style: Style) -> None:
        for name in conditions:
            times, ends = crossed_at[evidence.rows[name]], horizons[evidence.rows[name]]
            crossings, shares = kaplan_meier(times, ends)
            steps, shares = (
                np.r_[0, crossings, max(ends.max(), crossings.max(initial=0))],
                np.r_[0, shares, shares.max(initial=0)],
            )
            ax.step(steps, shares, where="post", **style)
            censored = np.unique(ends[np.isnan(times)])
            ax.plot(
                censored, shares[np.searchsorted(crossings, censored, "right")], "|", color=style["color"]
            )
            if name not in evidence.exact:
                uncensored = len(times) - np.searchsorted(np.sort(ends[np.isnan(times)]), steps)
                low, high = wilson(shares * uncensored, uncensored)
                ax.fill_between(steps, low, high, step="post", color=style["color"], alpha=0.1, linewidth=0)
        _as_share(ax)

    facets = arrange(evidence.grid, evidence.summary, evidence.hue)
    figure = draw_facets(facets, draw, "step", "runs past the threshold", share_x=len(set(horizons)) == 1)
    bias = " Only undecided runs were followed up, so past their own steps this may overstate the share."
    bias *= bool(evidence.summary["followed"].any())
    caption = (
        "Share of runs whose values have passed the divergence threshold (Kaplan-Meier), with pointwise 95% "
        f"Wilson intervals. A tick is where a run that had not was last seen, and is censored.{bias}"
        f"{facets.note} {evidence.seeds}"
    )
    return Drawing("time_to_divergence", caption, figure)


def step_size_sensitivity(evidence: Evidence) -> Iterator[Drawing]:
    if STEP_SIZE not in evidence.grid.swept:
        return
    summary = evidence.summary.dropna(subset=STEP_SIZE).sort_values(STEP_SIZE, kind="stable")
    facets, by_id = (
        arrange(evidence.grid, summary, evidence.hue, along=STEP_SIZE),
        summary.set_index("condition"),
    )
    if all(len(line) < 2 for panel in facets.panels for line in panel.lines.values()):
        return
    sizes = by_id[STEP_SIZE]
    score, runs = evidence.score, evidence.runs
    is_safe = (runs["outcome"] == "in_range") & (runs["verdict_at_steps"] == "stable")
    unsettled = (~is_safe).groupby(runs["condition"]).mean()
    drawn = Counter[Axes]()
    scores = evidence.runs[score.name].to_numpy(float)

    def plot(ax: Axes, conditions: list[str], style: Style, band: np.ndarray) -> None:
        low, middle, high = band
        ax.plot(sizes[conditions], middle, marker="o", **style, markersize=2.5)
        ax.fill_between(sizes[conditions], low, high, color=style["color"], alpha=0.1, linewidth=0)
        if sizes.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=sizes[sizes > 0].min())

    def draw_share(ax: Axes, conditions: list[str], style: Style) -> None:
        band = by_id.loc[conditions, ["blew_up_low", "share_blew_up", "blew_up_high"]]
        plot(ax, conditions, style, band.to_numpy(float).T)
        shares, at_most = band["share_blew_up"], unsettled[conditions]
        doubted = [name for name in conditions if at_most[name] > shares[name]]
        # Each line's triangles stand a little aside, so that they do not hide one another.
        beside = sizes[doubted] * (sizes.max() / sizes[sizes > 0].min()) ** (0.01 * drawn[ax])
        drawn[ax] += 1
        hollow = {"color": style["color"], "markerfacecolor": "white", "markersize": 4.5, "zorder": 3}
        ax.vlines(beside, shares[doubted], at_most[doubted], style["color"], ":", linewidth=0.7)
        ax.plot(beside, at_most[doubted], "^", **hollow)
        ax.plot(sizes[doubted], shares[doubted], "o", **hollow)
        _as_share(ax)

    def draw_score(ax: Axes, conditions: list[str], style: Style) -> None:
        band = [known_quantiles(scores[evidence.rows[name]], [0.1, 0.5, 0.9]) for name in conditions]
        plot(ax, conditions, style, on_axis(np.transpose(band), score.log))
        if score.log and not np.isnan(band).all():
            ax.set_yscale("log")

    ending = f"{facets.note} {evidence.seeds}"
    caption = (
        "Share of runs that blew up within their own steps, at each step size, with 95% Wilson intervals. "
        "A point is hollow where some runs were then in range but not stable, and so may yet blow up. "
        f"The triangle above it adds those.{ending}"
    )
    yield Drawing(
        "step_size_blew_up", caption, draw_facets(facets, draw_share, "step size", "runs that blew up")
    )
    caption = f"Final {score.title} at each step size: {_BAND}."
    figure = _figure(evidence, facets, draw_score, "step size", score, share_x=True)
    yield Drawing(
        "step_size_score", caption + " What overflows leaves the frame." * score.log + ending, figure
    )


def _as_share(ax: Axes) -> None:
    ax.set_ylim(-0.04, 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
