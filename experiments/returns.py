"""Greedy returns, for the studies that judge a cure by more than its values.

Which method is ahead changes as they train, so each comparison is made a third of the way in and at the end.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval
from td_deep.views.report.findings import Finding
from td_deep.views.style import GUIDE

THIRDS = 1, 3  # of a run: the two horizons
TUNING_EVERY = 3  # one seed in so many chooses a method's settings, and is not reported


class Earned(NamedTuple):
    """A method at its best settings for one horizon."""

    steps: int
    runs: pd.DataFrame
    returns: pd.Series  # by seed: the mean over the evaluations in the second half of those steps


def earned(results: Results, runs: pd.DataFrame, thirds: int = 3) -> Earned:
    """Where `runs` are of several conditions, the best of them."""
    steps, returns = results.series("greedy_return", runs["run_id"])
    end = steps[max(len(steps) * thirds // 3, 1) - 1]
    runs = runs.assign(late=returns[:, (end / 2 < steps) & (steps <= end)].mean(1))
    if runs["condition"].nunique() > 1:
        chooses = runs["seed"].rank(method="dense") % TUNING_EVERY == 1
        if chooses.all():
            raise LookupError("tuning needs more than one seed")
        best = runs[chooses].groupby("condition", sort=False)["late"].mean().idxmax()
        runs = runs[~chooses & (runs["condition"] == best)]
    return Earned(int(end), runs, runs.set_index("seed")["late"])


def higher_return(
    statement: str, results: Results, runs: pd.DataFrame, others: pd.DataFrame, margin: float = 0
) -> Finding:
    """Whether `runs` earn more than `others` do, less the margin, at both horizons. Seeds are paired."""
    ends, evidence = [], []
    for thirds in THIRDS:
        ours, theirs = (earned(results, each, thirds) for each in (runs, others))
        pairs = pd.concat([ours.returns, theirs.returns], axis=1).dropna().to_numpy()
        ends.append(mean_interval(pairs[:, 0] - pairs[:, 1]))
        evidence.append(
            "at {:,} steps {:.0f} against {:.0f}, higher by [{:.0f}, {:.0f}]".format(
                ours.steps, *pairs.mean(0), *ends[-1]
            )
        )
    low, high = np.min(ends, axis=0)
    return Finding.positive(statement, low + margin, high + margin, "; ".join(evidence))


def settings_of(results: Results, tuned: Earned, among: pd.DataFrame) -> str:
    """Those by which the tuned runs differ from the rest of their method's."""
    keys = [key for key in results.swept if among[key].nunique() > 1]
    return " ".join(f"{key}={tuned.runs[key].iloc[0]}" for key in keys) or "its only settings"


def draw_mean(ax: Axes, place: float, values: pd.Series, color: str, hollow: bool = False) -> None:
    """With its 95% interval."""
    mean = values.mean()
    spread = np.abs(np.array(mean_interval(values)) - mean)[:, None]
    ax.errorbar(place, mean, spread, fmt="o", color=color, markerfacecolor="white" if hollow else color)


def draw_both_horizons(
    ax: Axes, results: Results, methods: dict[str, pd.DataFrame], colors: tuple[str, ...]
) -> None:
    for offset, thirds in zip((-0.15, 0.15), THIRDS, strict=True):
        for place, runs in enumerate(methods.values()):
            tuned = earned(results, runs, thirds)
            draw_mean(ax, place + offset, tuned.returns, colors[place], hollow=offset < 0)
        face = "white" if offset < 0 else GUIDE
        ax.plot([], [], "o", color=GUIDE, markerfacecolor=face, label=f"{tuned.steps:,} steps")
    ax.axhline(runs["random_return"].iloc[0], color=GUIDE, linestyle=":", linewidth=1, label="random play")
    ax.set_xticks(range(len(methods)), list(methods), rotation=30, ha="right")
    ax.set_ylabel("greedy return (95% interval)")
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        columnspacing=0.6,
        handletextpad=0.2,
        handlelength=1.2,
    )
