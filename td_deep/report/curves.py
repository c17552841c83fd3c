"""Figures along training steps, and along the step size."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from td_deep.report.canvas import Drawing, draw_facets
from td_deep.report.evidence import ERROR, RETURN, Evidence, Measure
from td_deep.report.selection import arrange
from td_deep.report.style import capped, draw_known_band
from td_deep.results.metrics import gather
from td_deep.results.packs import logged_points
from td_deep.results.statistics import kaplan_meier, known_quantiles, wilson

STEP_SIZE = "optimizer.lr"
_MOST_POINTS = 2000
_MAGNITUDE = Measure("max_value", "largest |value|", log=True)
_BAND = "median, and a band from the 10th to the 90th percentile over seeds"
_OVERFLOW = " Overflow is drawn at 1e12."


def learning_curves(evidence: Evidence) -> Iterator[Drawing]:
    runs = evidence.results.select(evidence.runs["run_id"])
    for measure in (_MAGNITUDE, ERROR, RETURN):
        is_known = measure is _MAGNITUDE or measure in evidence.measures
        if is_known and len(logged_points(runs, measure.column)):
            yield _learning_curve(evidence, measure)


def _learning_curve(evidence: Evidence, measure: Measure) -> Drawing:
    run_ids = evidence.runs["run_id"].to_numpy()

    def draw(ax: Axes, conditions: list[str], color: str) -> None:
        for name in conditions:
            runs = evidence.results.select(run_ids[evidence.rows[name]])
            points, values = gather(runs, measure.column, most_points=_MOST_POINTS)
            if measure.log:
                values[:, (values == 0).all(axis=0) & (points == 0)] = (
                    np.nan
                )  # a start at zero has no logarithm
            if not np.isnan(values).all():
                draw_known_band(ax, points, values, None, color, measure.log)

    facets = arrange(evidence.grid, evidence.summary)
    figure = draw_facets(facets, draw, "step", measure.title, share_x=evidence.runs["steps"].nunique() == 1)
    log_note = f" The dotted line is the worst seed.{_OVERFLOW}" if measure.log else ""
    caption = (
        f"{measure.title.capitalize()} during training: {_BAND}.{log_note}{facets.note} {evidence.seeds}"
    )
    return Drawing(f"curves_{measure.column}", caption, figure)


def time_to_divergence(evidence: Evidence) -> Drawing:
    crossed_at, horizons = (evidence.runs[name].to_numpy(float) for name in ("diverged_at", "steps"))

    def draw(ax: Axes, conditions: list[str], color: str) -> None:
        for name in conditions:
            times, ends = crossed_at[evidence.rows[name]], horizons[evidence.rows[name]]
            crossings, shares = kaplan_meier(times, ends)
            steps, shares = np.r_[0, crossings, ends.max()], np.r_[0, shares, shares.max(initial=0)]
            ax.step(steps, shares, where="post", color=color)
            ax.plot(steps[-1], shares[-1], "|", color=color)
            if name not in evidence.exact:
                uncensored = len(times) - np.searchsorted(np.sort(ends[np.isnan(times)]), steps)
                low, high = wilson(shares * uncensored, uncensored)
                ax.fill_between(steps, low, high, step="post", color=color, alpha=0.1, linewidth=0)
        _as_share(ax)

    facets = arrange(evidence.grid, evidence.summary)
    figure = draw_facets(facets, draw, "step", "runs past the threshold", share_x=len(set(horizons)) == 1)
    caption = (
        "Share of runs whose values have passed the divergence threshold (Kaplan-Meier), with pointwise 95% "
        f"Wilson intervals. Runs are censored at the horizon, marked by a tick.{facets.note} {evidence.seeds}"
    )
    return Drawing("time_to_divergence", caption, figure)


def step_size_sensitivity(evidence: Evidence) -> Iterator[Drawing]:
    if STEP_SIZE not in evidence.grid.swept:
        return
    summary = evidence.summary.dropna(subset=STEP_SIZE).sort_values(STEP_SIZE, kind="stable")
    facets, by_id = arrange(evidence.grid, summary, along=STEP_SIZE), summary.set_index("condition")
    if all(len(line) < 2 for panel in facets.panels for line in panel.lines.values()):
        return
    sizes = by_id[STEP_SIZE]
    score = evidence.score
    scores = evidence.runs[score.column].to_numpy(float)
    scores = capped(scores) if score.log else scores

    def plot(ax: Axes, conditions: list[str], color: str, band: np.ndarray) -> None:
        low, middle, high = np.where(np.isfinite(band), band, np.nan)
        ax.plot(sizes[conditions], middle, "o-", color=color, markersize=2.5)
        ax.fill_between(sizes[conditions], low, high, color=color, alpha=0.1, linewidth=0)
        if sizes.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=sizes[sizes > 0].min())

    def draw_share(ax: Axes, conditions: list[str], color: str) -> None:
        band = by_id.loc[conditions, ["share_low", "share_diverged", "share_high"]]
        plot(ax, conditions, color, band.to_numpy(float).T)
        _as_share(ax)

    def draw_score(ax: Axes, conditions: list[str], color: str) -> None:
        band = [known_quantiles(scores[evidence.rows[name]], [0.1, 0.5, 0.9]) for name in conditions]
        plot(ax, conditions, color, np.transpose(band))
        if score.log and not np.isnan(band).all():
            ax.set_yscale("log")

    ending = f"{facets.note} {evidence.seeds}"
    caption = f"Share of runs that diverged at each step size, with 95% Wilson intervals.{ending}"
    yield Drawing(
        "step_size_diverged", caption, draw_facets(facets, draw_share, "step size", "runs diverged")
    )
    caption = f"Final {score.title} at each step size: {_BAND}, with diverged runs ranked worst."
    figure = draw_facets(facets, draw_score, "step size", score.title)
    yield Drawing("step_size_score", caption + _OVERFLOW * score.log + ending, figure)


def _as_share(ax: Axes) -> None:
    ax.set_ylim(-0.04, 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
