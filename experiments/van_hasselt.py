"""The hypotheses of van Hasselt et al. (2018), "Deep Reinforcement Learning and the Deadly Triad"."""

import numpy as np
from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, PALETTE, capped, new_figure
from td_deep.results.results import Results
from td_deep.results.statistics import wilson

from .deep import blew_up, lower_peaks, share

CLAIM = (
    "Unbounded divergence is uncommon, and there is less divergence with target networks, with double Q, "
    "with longer returns, with larger networks and with weaker prioritization."
)

FACTORS = {
    "variant": "bootstrap",
    "rule.n": "n",
    "network.width": "width",
    "replay.exponent": "priority exponent",
}
UNCOMMON = 0.1


def check(results: Results) -> list[Finding]:
    problems = results.setting("problem").unique()
    return [finding for problem in problems for finding in _check_task(results, problem)]


def _check_task(results: Results, problem: str) -> list[Finding]:
    def compare(statement: str, key: str, calm: object, wild: object) -> Finding:
        sides = (runs_where(results, problem=problem, **{key: value}) for value in (calm, wild))
        return lower_peaks(f"{problem}: {statement}", *sides)

    n, width, exponent = (results.setting(key) for key in list(FACTORS)[1:])
    ended_high = runs_where(results, problem=problem)["verdict"] == "diverged"
    low, high = wilson(ended_high.sum(), len(ended_high))
    uncommon = f"{problem}: Under {UNCOMMON:.0%} of runs end diverged."
    return [
        Finding.positive(uncommon, UNCOMMON - high, UNCOMMON - low, share(ended_high)),
        compare(
            "Valuing by a target network helps.",
            "variant",
            ["target Q", "double Q"],
            ["Q-learning", "inverse double Q"],
        ),
        compare(
            "Correcting overestimation helps.",
            "variant",
            ["double Q", "inverse double Q"],
            ["target Q", "Q-learning"],
        ),
        compare("Longer returns help.", "rule.n", n.max(), n.min()),
        compare("Larger networks help.", "network.width", width.max(), width.min()),
        compare("Weaker prioritization helps.", "replay.exponent", exponent.min(), exponent.max()),
    ]


def figure(results: Results) -> Figure:
    problems = results.setting("problem").unique()
    picture, axes = new_figure(
        len(problems), len(FACTORS), 10.5, 0.6 + 3 * len(problems), sharey="row", width_ratios=[2, 1.3, 1, 1]
    )
    jitter = np.random.default_rng(0)
    for row, problem in zip(axes, problems, strict=True):
        row[0].set_ylabel(f"{problem}\npeak |Q| / bound")
        for ax, (key, name) in zip(row, FACTORS.items(), strict=True):
            labels = []
            for place, value in enumerate(results.setting(key).unique()):
                runs = runs_where(results, problem=problem, **{key: value})
                colors = np.where(blew_up(runs), PALETTE[1], PALETTE[0])
                ax.scatter(
                    place + jitter.uniform(-0.3, 0.3, len(runs)),
                    capped(runs["peak_ratio"]),
                    7,
                    colors,
                    alpha=0.6,
                    linewidths=0,
                )
                soft = (runs["peak_ratio"] > 1).mean()
                labels.append(f"{value}\n{soft:.0%} | {blew_up(runs).mean():.0%}")
            ax.axhline(1, color=GUIDE, linewidth=0.8)
            ax.axhline(
                results.setting("divergence_factor").iloc[0], color=GUIDE, linewidth=0.8, linestyle="--"
            )
            ax.set_xticks(range(len(labels)), labels, size=8)
            ax.set(title=name, yscale="log")
    picture.supxlabel(
        "One dot per run. Below: the share above the bound (solid) | above the threshold (dashed).",
        size=8,
    )
    return picture
