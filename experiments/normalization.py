"""Whether normalization can stand in for the target network."""

import pandas as pd
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding
from td_deep.views.style import GUIDE, PALETTE, capped, new_figure

from .divergence import if_ill, lower_peaks, tally
from .returns import draw_both_horizons, earned, higher_return, settings_of

CLAIM = (
    "LayerNorm with L2 (Gallici et al. 2025), and BatchNorm over states and successors together (Bhatt et "
    "al. 2024), each replace the target network: values peak lower than with neither, and the greedy return "
    "is within a margin of the target network's, at two horizons. On CartPole every method's step size is "
    "tuned."
)

NEITHER, TARGET = "neither", "target network"
MARGINS = {"CartPole": 50, "Pendulum": 100}  # about a tenth of the way from random play to the best


def by_task(results: Results) -> dict[str, dict[str, pd.DataFrame]]:
    found: dict[str, dict[str, pd.DataFrame]] = {}
    for variant, runs in results.runs.groupby(results.setting("variant"), sort=False):
        method, _, task = str(variant).rpartition(", ")
        found.setdefault(task, {})[method] = runs
    return found


def check(results: Results) -> list[Finding]:
    findings = []
    for task, methods in by_task(results).items():
        untreated = methods.pop(NEITHER)
        for method, runs in methods.items():
            finding = lower_peaks(
                f"{task}: Peaks are lower with {method} than with neither.", runs, untreated
            )
            findings.append(finding._replace(evidence=f"{finding.evidence}; {tally(runs)}"))
            if task in MARGINS and method != TARGET:
                statement = f"{task}: With {method}, the return is within {MARGINS[task]} of the {TARGET}'s."
                gain = higher_return(statement, results, runs, methods[TARGET], MARGINS[task])
                tuned = settings_of(results, earned(results, runs), runs)
                findings.append(if_ill(gain._replace(evidence=f"{gain.evidence}, with {tuned}"), untreated))
    return findings


def figure(results: Results) -> Figure:
    tasks = by_task(results)
    picture, (peaks, scores) = new_figure(2, len(tasks), 3.4 * len(tasks), 5.8, sharex="col")
    for above, below, (task, methods) in zip(peaks, scores, tasks.items(), strict=True):
        for place, runs in enumerate(methods.values()):
            dots = {"s": 10, "color": PALETTE[place], "alpha": 0.6, "linewidths": 0}
            above.scatter([place] * len(runs), capped(runs["peak_ratio"]), **dots)
            if task not in MARGINS:
                below.scatter([place] * len(runs), capped(runs["value_error"]), **dots)
        above.axhline(
            results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8
        )
        above.set(title=task, yscale="log", ylabel="peak |value| / bound, per seed")
        if task in MARGINS:
            draw_both_horizons(below, results, methods, PALETTE)
        else:
            below.set(yscale="log", ylabel="final value error, per seed")
        below.set_xticks(range(len(methods)), list(methods), rotation=30, ha="right")
    return picture
