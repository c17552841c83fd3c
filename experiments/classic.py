"""What the studies of finite problems share."""

from typing import TypeVar

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from td_deep.assembly.loading import validated
from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval
from td_deep.views.report.findings import Finding
from td_deep.views.style import GUIDE

Problem = TypeVar("Problem")

DASHED = {"color": GUIDE, "linestyle": "--", "linewidth": 0.9}


def setting_of(results: Results, runs: pd.DataFrame, key: str) -> float:
    """A numeric setting of the first of these runs."""
    return float(results.grid.settings[runs["condition"].iloc[0]][key])


def problem_of(results: Results, runs: pd.DataFrame, kind: type[Problem]) -> Problem:
    """The problem that the first of these runs was trained on."""
    saved = results.conditions[runs["condition"].iloc[0]].config["problem"]
    if saved["_target_"] != f"{kind.__module__}.{kind.__name__}":
        raise LookupError(f"no run has the problem {kind.__name__}")
    return validated(kind, {key: value for key, value in saved.items() if key not in ("_target_", "name")})


def by_episode(results: Results, runs: pd.DataFrame, name: str) -> Array:
    """[runs, episodes]. A run that overflowed counts as infinitely wrong from then on."""
    episodes = results.episodes[results.episodes["run_id"].isin(runs["run_id"])]
    table = episodes.pivot(index="run_id", columns="episode", values=name)
    wanted = range(1, int(setting_of(results, runs, "episodes")) + 1)
    values = table.reindex(index=runs["run_id"], columns=wanted).to_numpy()
    if np.isnan(values[np.isfinite(runs["max_value"])]).any():
        raise LookupError("a run reached its last step before its last episode, so raise steps")
    return np.where(np.isnan(values), np.inf, values)


def estimate(values: ArrayLike) -> str:
    """The mean over seeds, with its 95% interval."""
    low, high = mean_interval(values)
    return f"{np.mean(np.asarray(values)):.3g} [{low:.3g}, {high:.3g}]"


def below(statement: str, lower: ArrayLike, higher: ArrayLike) -> Finding:
    """Whether the mean of `lower` is below that of `higher`. Each has one number per seed, paired."""
    gaps = np.asarray(higher) - np.asarray(lower)
    low, high = mean_interval(gaps)
    evidence = f"{estimate(lower)} against {estimate(higher)}; the gap is {estimate(gaps)}"
    return Finding.positive(statement, low, high, evidence)


def within(statement: str, values: ArrayLike, goal: float, margin: float) -> Finding:
    """Whether the mean over seeds is within `margin` of `goal`. Too wide an interval leaves it undecided."""
    low, high = mean_interval(np.asarray(values) - goal)
    evidence = f"{estimate(values)}, against {goal:.4g} ± {margin:.2g}"
    return Finding.equivalent(statement, low, high, margin, evidence)


def draw_mean(ax: Axes, points: ArrayLike, values: Array, label: str, color: str, style: str = "-") -> None:
    """The mean of values [seeds, K], in its 95% band."""
    places, mean = np.asarray(points), values.mean(0)
    low, high = np.transpose([mean_interval(column) for column in values.T])
    ax.plot(places, mean, style, color=color, label=label, markersize=3)
    ax.fill_between(places, low, high, color=color, alpha=0.15, linewidth=0)


def early_errors(results: Results) -> pd.Series:
    """Each run's value error, averaged over its episodes."""
    return pd.Series(by_episode(results, results.runs, "value_error").mean(1), results.runs.index)


def by_step_size(results: Results, runs: pd.DataFrame, errors: pd.Series) -> pd.DataFrame:
    """These runs' errors, with a row per seed and a column per step size."""
    table = runs.assign(error=errors, lr=results.setting("optimizer.lr"))
    return table.pivot(index="seed", columns="lr", values="error")


def at_best(table: pd.DataFrame) -> pd.Series:
    """The column with the lowest mean."""
    return table[table.mean().idxmin()]


def middle_beats_ends(name: str, tables: dict[float, pd.DataFrame]) -> list[Finding]:
    """Whether the best inner value of a setting beats its lowest and highest, each at its best step size."""
    best = {value: at_best(table) for value, table in sorted(tables.items())}
    if len(best) < 3:
        raise LookupError(f"there are under three values of {name}")
    lowest, *inner, highest = best
    middle = min(inner, key=lambda value: best[value].mean())

    def label(value: float) -> str:
        return f"{name} = {value:g} (α = {best[value].name:g})"

    return [
        below(f"{label(middle)} beats {label(end)}.", best[middle], best[end]) for end in (lowest, highest)
    ]


def draw_step_size_curves(ax: Axes, name: str, tables: dict[float, pd.DataFrame]) -> None:
    """Error against step size, within the frame of the book's figures."""
    colors = colormaps["viridis"](np.linspace(0, 0.9, len(tables)))
    for (value, table), color in zip(tables.items(), colors, strict=True):
        ax.plot(table.mean().clip(upper=1), ".-", color=color, label=f"{name} = {value:g}")
    ax.set(xlabel="step size α", xlim=(0, 1.02), ylim=(0.24, 0.56))
