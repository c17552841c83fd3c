"""How well each diagnostic, taken early, tells which runs will blow up later."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.results.statistics import Interval, jackknife
from td_deep.views.report.findings import Finding
from td_deep.views.style import GUIDE, INK, SERIES, new_figure
from td_deep.views.text import estimate

from .divergence import blew_up

CLAIM = (
    "Diagnostics taken a tenth of the way in tell which runs will blow up, and tell more than the "
    "config alone does. Even seeds choose each one's sign and the best one; odd seeds score them, by the "
    "area under the ROC curve."
)

EARLY = 0.1
CONFIG = "the config alone"  # the share of a condition's even seeds that blew up
DIAGNOSTICS = [
    *("value_ratio", "td_error", "gradient_norm", "weight_norm", "target_gap"),
    *("kernel_eigenvalue", "coadaptation", "effective_rank", "dead_units"),
]
WITHIN = "within a condition"


class Signal(NamedTuple):
    name: str
    sign: int  # 1 if high values warn, -1 if low ones do
    choosing: float  # its area on the seeds that chose the sign

    def __str__(self) -> str:
        return self.name if self.name == CONFIG else f"{'high' if self.sign > 0 else 'low'} {self.name}"


class Contest(NamedTuple):
    """Runs are set against each other only within a stratum, which never spans two problems."""

    runs: pd.DataFrame
    strata: str

    def area(self, runs: pd.DataFrame, name: str, sign: int = 1) -> float:
        """The chance that a run that blows up scores above one that does not."""
        groups, later = runs[self.strata], runs["later"]
        hits, others = later.groupby(groups).sum(), (~later).groupby(groups).sum()
        wins = (sign * runs[name]).groupby(groups).rank()[later].sum() - (hits * (hits + 1) / 2).sum()
        return wins / pairs if (pairs := (hits * others).sum()) else np.nan

    def signals(self) -> list[Signal]:
        """The best first."""
        areas = {name: self.area(self.runs[self.runs["seed"] % 2 == 0], name) for name in DIAGNOSTICS}
        found = [Signal(name, -1 if area < 0.5 else 1, max(area, 1 - area)) for name, area in areas.items()]
        return sorted(found, key=lambda signal: -signal.choosing)

    def held_out(self, statistic: Callable[[pd.DataFrame], float]) -> tuple[float, Interval]:
        runs = self.runs[self.runs["seed"] % 2 == 1]
        return jackknife(lambda seeds: statistic(runs[runs["seed"].isin(seeds)]), runs["seed"].unique())

    def score(self, signal: Signal) -> tuple[float, Interval]:
        return self.held_out(lambda runs: self.area(runs, signal.name, signal.sign))

    def gain(self, signal: Signal) -> tuple[float, Interval]:
        return self.held_out(lambda runs: self.area(runs, signal.name, signal.sign) - self.area(runs, CONFIG))


def contests(results: Results) -> dict[str, Contest]:
    runs = results.runs.assign(later=blew_up(results.runs), task=results.setting("problem"))
    moment = EARLY * runs["steps"].max()
    for name in DIAGNOSTICS:
        steps, values = results.series(name)
        runs[name] = values[:, np.searchsorted(steps, moment)]
    runs = runs[~(runs["diverged_at"] <= moment)]  # those that have blown up need no warning
    runs[CONFIG] = (
        runs["later"]
        .where(runs["seed"] % 2 == 0)
        .astype(float)
        .groupby(runs["condition"])
        .transform("mean")
        .fillna(1)
    )
    offline = results.setting("replay")[runs.index] == "offline"
    found = {"online": Contest(runs[~offline], "task"), "offline": Contest(runs[offline], "task")}
    return found | {"all runs": Contest(runs, "task"), WITHIN: Contest(runs, "condition")}


def check(results: Results) -> list[Finding]:
    findings = []
    for name, contest in contests(results).items():
        best = contest.signals()[0]
        area, (low, high) = contest.score(best)
        statement = f"{name.capitalize()}, the best diagnostic ({best}) warns better than"
        evidence = estimate(*np.clip([area, low, high], 0, 1)) or "no runs differ in whether they blow up"
        findings.append(Finding.positive(f"{statement} chance.", low - 0.5, high - 0.5, evidence))
        if name != WITHIN:
            gain, (low, high) = contest.gain(best)
            evidence = f"{area:.2f} against {area - gain:.2f}; the gap is {estimate(gain, low, high)}"
            findings.append(Finding.positive(f"{statement} {CONFIG}.", low, high, evidence))
    return findings


def figure(results: Results) -> Figure:
    found = contests(results)
    picture, [axes] = new_figure(1, len(found), 10, 3.5, sharex=True, sharey=True)
    names = [CONFIG, *DIAGNOSTICS]
    for ax, (title, contest) in zip(axes, found.items(), strict=True):
        for signal in (Signal(CONFIG, 1, np.nan), *contest.signals()):
            (area, interval), place = contest.score(signal), names.index(signal.name)
            color = INK if signal.name == CONFIG else SERIES[signal.sign < 0]
            ax.plot(np.clip(interval, 0, 1), [place] * 2, color=color, linewidth=1)
            ax.plot(area, place, "o", color=color, markersize=4)
        ax.axvline(0.5, color=GUIDE, linestyle="--", linewidth=0.8)
        ax.set_title(title)
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set(xlim=(0, 1.03), ylim=(len(names) - 0.5, -0.5))
    for color, label in zip(SERIES, ("high values warn", "low values warn"), strict=False):
        axes[0].plot([], [], "o", color=color, label=label)
    picture.legend(loc="outside upper right", ncols=2)
    picture.supxlabel(
        "area under the ROC curve on held-out seeds, with its 95% interval; 0.5 is chance", size=9
    )
    return picture
