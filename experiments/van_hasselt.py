"""The hypotheses of van Hasselt et al. (2018), "Deep Reinforcement Learning and the Deadly Triad"."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.results.statistics import wilson
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, capped, new_figure
from td_deep.views.wording import OUTCOME_COLORS, spoken

from .divergence import blew_up, horizon, if_ill, lower_peaks, tally

CLAIM = (
    "Lasting divergence is uncommon, and there is less divergence with target networks, with double Q, "
    "with longer returns, with larger networks and with weaker prioritization."
)

FACTORS = {
    "variant": "bootstrap",
    "rule.n": "n",
    "network.width": "width",
    "replay.exponent": "priority exponent",
}
CONTRASTS = (
    ("Valuing by a target network", "target Q", "Q-learning"),
    ("Valuing by a target network", "double Q", "inverse double Q"),
    ("Correcting overestimation", "double Q", "target Q"),
    ("Correcting overestimation", "inverse double Q", "Q-learning"),
)
UNCOMMON = 0.1


def check(results: Results) -> list[Finding]:
    problems = results.setting(_task_key(results)).unique()
    return [finding for problem in problems for finding in _check_task(results, problem)]


def _task_key(results: Results) -> str:
    return "problem.game" if "problem.game" in results.grid.values else "problem"


def _check_task(results: Results, problem: str) -> list[Finding]:
    """Each contrast by itself. Those not about n are at the shortest return, where there is most to cure."""
    n, width, exponent = (results.setting(key) for key in list(FACTORS)[1:])
    task = {_task_key(results): problem}

    def compare(statement: str, held: dict[str, Any], key: str, calm: object, wild: object) -> Finding:
        fixed = {"rule.n": n.min(), **held}
        sides = (runs_where(results, **task | fixed | {key: value}) for value in (calm, wild))
        return lower_peaks(f"{problem}: {statement}", *sides)

    runs = runs_where(results, **task)
    low, high = wilson((runs["outcome"] == "out_of_range").sum(), len(runs))
    uncommon = f"{problem}: Under {UNCOMMON:.0%} of runs are out of range after {horizon(runs)}."
    findings = [if_ill(Finding.positive(uncommon, UNCOMMON - high, UNCOMMON - low, tally(runs)), runs)]
    for idea, calm, wild in CONTRASTS:
        findings.append(compare(f"{idea} helps: {calm} against {wild}.", {}, "variant", calm, wild))
    for idea, *contrast in (
        ("Longer returns help", "rule.n", n.max(), n.min()),
        ("Larger networks help", "network.width", width.max(), width.min()),
        ("Weaker prioritization helps", "replay.exponent", exponent.min(), exponent.max()),
    ):
        for variant in results.setting("variant").unique() if contrast[1] != contrast[2] else ():
            findings.append(compare(f"{idea} {variant}.", {"variant": variant}, *contrast))
    return findings


def figure(results: Results) -> Figure:
    problems = results.setting(_task_key(results)).unique()
    picture, axes = new_figure(
        len(problems), len(FACTORS), 10.5, 0.6 + 3 * len(problems), sharey="row", width_ratios=[2, 1.3, 1, 1]
    )
    jitter = np.random.default_rng(0)
    for row, problem in zip(axes, problems, strict=True):
        row[0].set_ylabel(f"{problem}\npeak |Q| / bound")
        for ax, (key, name) in zip(row, FACTORS.items(), strict=True):
            labels = []
            for place, value in enumerate(results.setting(key).unique()):
                runs = runs_where(results, **{_task_key(results): problem, key: value})
                colors = list(runs["outcome"].map(OUTCOME_COLORS))
                ax.scatter(
                    place + jitter.uniform(-0.3, 0.3, len(runs)),
                    capped(runs["peak_ratio"]),
                    9,
                    colors,
                    edgecolors=GUIDE,
                    linewidths=0.2,
                )
                soft = (runs["peak_ratio"] > 1).mean()
                labels.append(f"{value}\n{soft:.0%} | {blew_up(runs).mean():.0%}")
            ax.axhline(1, color=GUIDE, linewidth=0.8)
            ax.axhline(
                results.setting("divergence_factor").iloc[0], color=GUIDE, linewidth=0.8, linestyle="--"
            )
            ax.set_xticks(range(len(labels)), labels, size=8)
            ax.set(title=name, yscale="log")
    for outcome in results.runs["outcome"].unique():
        axes[0, 0].plot([], [], "o", color=OUTCOME_COLORS[outcome], label=spoken(outcome))
    picture.legend(loc="outside upper right", ncols=6)
    picture.supxlabel(
        "One dot per run, over all other settings. "
        "Below: the share above the bound (solid) | that blew up (dashed).",
        size=8,
    )
    return picture
