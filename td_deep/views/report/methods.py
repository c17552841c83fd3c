"""A comparison of tuned methods, as figures and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from td_deep.results.comparison import Comparison, Entry
from td_deep.results.curves import gather
from td_deep.results.digits import number
from td_deep.results.grid import show
from td_deep.views.markup import Table
from td_deep.views.report.canvas import WIDTH, Drawing, literal, plain_log_ticks, told_apart
from td_deep.views.report.maps import outcome_legend, stack_outcomes
from td_deep.views.report.selection import Hue
from td_deep.views.style import GUIDE, line_style, new_figure, on_axis
from td_deep.views.text import estimate, plural
from td_deep.views.wording import RANDOM_MARK, outlook

TASKS_PER_FIGURE, MOST_FIGURES = 3, 4
_MOST_POINTS = 200


def hue(comparison: Comparison) -> Hue:
    """So that a method has its color in the report's other figures, or else no line there has one."""
    values = {show(settings.get(comparison.key)) for settings in comparison.results.grid.settings.values()}
    return Hue(comparison.key, comparison.methods) if values == set(comparison.methods) else Hue(None, [])


def figure(comparison: Comparison, tasks: list[str] | None = None) -> Figure:
    """A row per task: the tuned methods' curves on one axis, their scores, and the share that blew up."""
    tasks, table, score = tasks or list(comparison.tasks), comparison.table(), comparison.score
    height = max(2.1, 0.75 + 0.19 * len(comparison.methods))
    picture, axes = new_figure(
        len(tasks), 3, WIDTH + 1.5, 0.5 + height * len(tasks), width_ratios=[2.2, 1.3, 1]
    )
    for (curves, scores, shares), task, title in zip(axes, tasks, told_apart(tasks, 48), strict=True):
        rows = table[table["task"] == task]
        for place, row in enumerate(rows.itertuples()):
            style = line_style(comparison.methods.index(row.method))
            _draw_curve(curves, comparison, comparison.tasks[task][row.method], style)
            _draw_estimate(scores, place, row.score, row.score_low, row.score_high, style["color"])
            _draw_estimate(shares, place, row.share_blew_up, row.blew_up_low, row.blew_up_high, "black")
            # The legend: a stretch of the method's line, beside its name.
            scores.plot(
                [-0.13, -0.02], [place] * 2, **style, transform=scores.get_yaxis_transform(), clip_on=False
            )
        stack_outcomes(
            shares, rows.assign(replicates=rows["seeds"]), np.zeros(len(rows)), np.arange(len(rows)), 1, 0.6
        )
        shares.grid(False)
        curves.set(title=title, xlabel="step", ylabel=literal(score.title))
        curves.locator_params(axis="x", nbins=4)
        scores.set(xlabel=f"final {literal(score.title)}", ylim=(len(rows) - 0.4, -0.6))
        scores.set_yticks(range(len(rows)), told_apart(rows["method"], 30))
        scores.tick_params(axis="y", length=0, pad=26)
        shares.set(xlabel="runs that blew up", xlim=(-0.05, 1.05), ylim=scores.get_ylim())
        shares.set_yticks(range(len(rows)), [f"{row.blew_up}/{row.seeds}" for row in rows.itertuples()])
        shares.xaxis.set_major_formatter(PercentFormatter(1))
        if score.log:
            curves.set_yscale("log")
            scores.set_xscale("log")
        for ax in (curves, scores, shares):
            ax.tick_params(labelsize=7.5)
            plain_log_ticks(ax)
    outcome_legend(picture, table)
    return picture


def _draw_curve(ax: Axes, comparison: Comparison, entry: Entry, style: dict[str, Any]) -> None:
    score = comparison.score
    points, values = gather(
        comparison.results.select(entry.runs["run_id"]), score.name, most_points=_MOST_POINTS
    )
    means = [score.mean(score.scaled(column)) for column in values.T]
    middle, low, high = on_axis(
        np.reshape([(mean, *interval) for mean, interval in means], (-1, 3)).T, score.log
    )
    ax.plot(points, middle, marker="o" * (len(points) == 1), **style)
    # A band may be far wider than the curves, and is not let stretch the axis.
    limits = ax.dataLim.frozen()
    ax.fill_between(points, low, high, color=style["color"], alpha=0.07, linewidth=0)
    ax.dataLim.set(limits)


def _draw_estimate(ax: Axes, place: int, value: float, low: float, high: float, color: str) -> None:
    if np.isfinite(value) and abs(value) < 1e200:
        ax.plot(np.clip([low, high], -1e200, 1e200), [place] * 2, color=color, linewidth=1)
        ax.plot(value, place, "o", color=color, markersize=4)
    else:
        edge, side = (0.02, "left") if value < 0 else (1, "right")
        ax.text(edge, place, number(value), transform=ax.get_yaxis_transform(), ha=side, va="center", size=7)


def drawings(comparison: Comparison) -> Iterator[Drawing]:
    tasks, most = list(comparison.tasks), TASKS_PER_FIGURE * MOST_FIGURES
    across = comparison.across_tasks()
    if len(across):
        yield Drawing(
            "methods_across_tasks", _across_caption(comparison, across), _across_figure(comparison, across)
        )
    note = ""
    if len(tasks) > most:
        table = comparison.table()
        spread = table.groupby("task", sort=False)["share_blew_up"].agg(np.ptp)
        note = f" {most} of {len(tasks)} tasks: those on which the methods differ most in blowing up."
        tasks = list(spread.sort_values(ascending=False, kind="stable").index[:most])
    caption = f"{_protocol(comparison)} Curves and dots are {_means(comparison)}; shares have Wilson's.{note}"
    for count, first in enumerate(range(0, len(tasks), TASKS_PER_FIGURE), 1):
        name = "methods" if count == 1 else f"methods_{count}"
        yield Drawing(name, caption, figure(comparison, tasks[first : first + TASKS_PER_FIGURE]))


def _across_figure(comparison: Comparison, across: pd.DataFrame) -> Figure:
    picture, [(middles, chances)] = new_figure(1, 2, WIDTH, 0.9 + 0.22 * len(across), sharey=True)
    for place, row in enumerate(across.itertuples()):
        color = line_style(place)["color"]
        _draw_estimate(middles, place, row.iqm, row.iqm_low, row.iqm_high, color)
        _draw_estimate(chances, place, row.improvement, row.improvement_low, row.improvement_high, color)
    middles.set_yticks(range(len(across)), told_apart(across["method"], 30))
    middles.set(xlabel="interquartile mean of the scaled score", ylim=(len(across) - 0.4, -0.6))
    chances.axvline(0.5, color=GUIDE, linewidth=0.7)
    chances.set(
        xlabel=f"probability of improvement on {literal(comparison.baseline, 24)}", xlim=(-0.03, 1.03)
    )
    return picture


def tables(comparison: Comparison) -> Iterator[tuple[Table, pd.DataFrame]]:
    raw, score = comparison.table(), comparison.score
    rows = list(raw.itertuples())
    names = {
        "task": list(raw["task"]),
        comparison.key: list(raw["method"]),
        "tuned": [row.tuned + " (tied)" * bool(row.tied) for row in rows],
    }
    against = f"{'ratio to' if score.log else 'gain over'} {comparison.baseline}"
    numbers = {
        "blew up": [f"{row.blew_up}/{row.seeds}" for row in rows],
        "still out": [str(row.out_of_range) * bool(row.blew_up) for row in rows],
        f"final {score.title}": [
            cell + RANDOM_MARK * row.no_better_than_random
            for cell, row in zip(_estimates(raw, "score"), rows, strict=True)
        ],
        "area under the curve": _estimates(raw, "area"),
        against: _estimates(raw, "gain"),
        "outlook": [outlook(row) for row in raw.to_dict("records")],
    }
    caption = (
        f"{_protocol(comparison)} Numbers are {_means(comparison)}. "
        "The area is divided by the number of steps. "
        f"The {against} is paired by seed, and not corrected for multiple comparisons."
    ) + f" {RANDOM_MARK} No better than random play." * bool(raw["no_better_than_random"].any())
    yield Table.of("methods", caption, names, numbers), raw
    if len(across := comparison.across_tasks()):
        numbers = {
            "interquartile mean": _estimates(across, "iqm"),
            "probability of improvement": _estimates(across, "improvement"),
        }
        names = {comparison.key: list(across["method"])}
        yield Table.of("methods_across_tasks", _across_caption(comparison, across), names, numbers), across


def _estimates(raw: pd.DataFrame, name: str) -> list[str]:
    return [estimate(*row) for row in raw.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy()]


def _means(comparison: Comparison) -> str:
    return f"{'geometric ' * comparison.score.log}means over seeds, with 95% Student intervals"


def _protocol(comparison: Comparison) -> str:
    score, seeds = comparison.score, comparison.tuning_seeds
    better = f"{'Lower' if score.worse > 0 else 'Higher'} {score.title} is better."
    if not seeds:
        return better
    listed = ", ".join(map(str, seeds[:6])) + ", …" * (len(seeds) > 6)
    return (
        f"{better} Each method is tuned on {plural(len(seeds), 'seed')} ({listed}), and shown on the others."
    )


def _across_caption(comparison: Comparison, across: pd.DataFrame) -> str:
    score = comparison.score
    return (
        f"Over the {across['tasks'].iloc[0]} tasks that every method has. "
        f"On each, {'log10 ' * score.log}{score.title} is "
        "scaled from 0 for the worst run shown to 1 for the best. "
        "The probability of improvement is that a run "
        f"beats one of {comparison.baseline} on the same task. "
        "95% intervals: jackknife over seeds, and Mann-Whitney."
    )
