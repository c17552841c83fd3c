"""Divergence and return, as each step of data is learned from more often."""

import pandas as pd
from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, PALETTE, capped, new_figure
from td_deep.results.results import Results

from .divergence import lower_peaks
from .returns import draw_mean, higher_return, if_ill, with_late_returns

CLAIM = (
    "With no cure, more updates per step make the values peak higher. At the most updates, each cure "
    "lowers the peak and raises the greedy return."
)

BASELINE = "no cure"


def runs_of(results: Results, task: str, cure: str, ratio: int) -> pd.DataFrame:
    return with_late_returns(results, runs_where(results, problem=task, variant=cure, updates_per_step=ratio))


def check(results: Results) -> list[Finding]:
    fewest, most = results.setting("updates_per_step").agg(["min", "max"])
    findings = []
    for task in results.setting("problem").unique():
        untreated = runs_of(results, task, BASELINE, most)
        statement = f"{task}: With no cure, peaks are lower at {fewest} than at {most} updates per step."
        findings.append(lower_peaks(statement, runs_of(results, task, BASELINE, fewest), untreated))
        for cure in results.setting("variant").unique():
            if cure != BASELINE:
                runs, where = runs_of(results, task, cure, most), f"{task}, {most} updates per step"
                findings.append(lower_peaks(f"{where}: Peaks are lower with {cure}.", runs, untreated))
                gain = higher_return(f"{where}: The return is higher with {cure}.", runs, untreated)
                findings.append(if_ill(gain, untreated))
    return findings


def figure(results: Results) -> Figure:
    tasks, ratios = results.setting("problem").unique(), sorted(results.setting("updates_per_step").unique())
    picture, axes = new_figure(len(tasks), 2, 8.5, 3.3 * len(tasks), sharex=True)
    for (peaks, returns), task in zip(axes, tasks, strict=True):
        for number, cure in enumerate(results.setting("variant").unique()):
            groups, color = [runs_of(results, task, cure, ratio) for ratio in ratios], PALETTE[number]
            places = [place + 0.08 * number for place in range(len(ratios))]
            peaks.plot(
                places, [capped(runs["peak_ratio"].median()) for runs in groups], color=color, label=cure
            )
            returns.plot(places, [runs["late_return"].mean() for runs in groups], color=color)
            for place, runs in zip(places, groups, strict=True):
                peaks.scatter(
                    [place] * len(runs), capped(runs["peak_ratio"]), 8, color, alpha=0.6, linewidths=0
                )
                draw_mean(returns, place, runs["late_return"], color)
        peaks.axhline(
            results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8
        )
        peaks.set(title=task, yscale="log", ylabel="peak |Q| / bound: seeds and median")
        returns.set_ylabel("greedy return (95% interval)")
        returns.set_xticks(range(len(ratios)), list(map(str, ratios)))
    axes[0, 0].legend()
    picture.supxlabel("updates per step", size=9)
    return picture
