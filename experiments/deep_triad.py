"""Which leg of the triad does what to a neural network's action values on a control task."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, SERIES, new_figure, on_axis
from td_deep.views.wording import RANDOM_MARK

from .divergence import blew_up, few_blow_up, horizon, if_ill, share_above

CLAIM = (
    "A network's values blow up when one-step bootstrapping meets off-policy data. On-policy steps or long "
    "returns prevent that. A target network does with replay, but not on offline data."
)

DATA = {
    "on-policy": "On-policy data\nSarsa, no replay",
    "replay": "Off-policy data\nQ-learning with replay",
    "offline": "Further off-policy\nQ-learning on a fixed dataset",
}
TARGETS = {"none": ("no target network", SERIES[2]), "hard": ("target network", SERIES[1])}
DANGER = "#FBE9E4"
DECADES = -2, 7.3  # shown, around the bound
TABLE_TOP = 10.2  # above the curves, each panel has its numbers


def check(results: Results) -> list[Finding]:
    short, long = results.setting("rule.n").agg(["min", "max"])
    within = f"within {horizon(results.runs)}"

    def one_step(data: str, target: str) -> pd.DataFrame:
        return runs_where(results, variant=data, target=target, rule__n=short)

    ill = one_step("replay", "none")
    prevented = {
        "On-policy": runs_where(results, variant="on-policy"),
        f"Off-policy, with {long}-step returns": runs_where(
            results, variant=["replay", "offline"], rule__n=long
        ),
        "With replay and a target network": one_step("replay", "hard"),
    }
    return [
        share_above(f"With replay, {short}-step returns and no target network, most runs blow up.", ill),
        share_above("So do most on offline data.", one_step("offline", "none")),
        share_above(
            "There, over a quarter do even with a target network.", one_step("offline", "hard"), 0.25
        ),
        *(
            if_ill(few_blow_up(f"{where}, under a quarter do {within}.", runs, 0.25), ill)
            for where, runs in prevented.items()
        ),
    ]


def figure(results: Results) -> Figure:
    lengths = sorted(results.setting("rule.n").unique())
    height = 1.2 + 2.7 * len(lengths)
    picture, axes = new_figure(len(lengths), len(DATA), 10.5, height, sharex=True, sharey=True)
    for row, n in zip(axes, lengths, strict=True):
        amount = "Much" if n == lengths[0] else "Little" if n == lengths[-1] else "Less"
        row[0].set_ylabel("largest |Q| ÷ largest possible", y=0.38)
        label = f"{amount} bootstrapping\n{n}-step returns"
        row[0].text(
            -0.3, 0.42, label, rotation=90, transform=row[0].transAxes, ha="center", va="center", size=11
        )
        for ax, data in zip(row, DATA, strict=True):
            _draw_panel(ax, results, variant=data, rule__n=n)
    for top, bottom, title in zip(axes[0], axes[-1], DATA.values(), strict=True):
        top.set_title(title, size=11)
        bottom.set_xlabel("training step")
    threshold = results.setting("divergence_factor").iloc[0]
    place = 0.03 * axes[0, 0].get_xlim()[1], np.log10(threshold) + 0.3
    axes[0, 0].text(*place, f"blown up: over {threshold:g} times\nwhat the rewards allow", color="#8C3B2A")
    picture.suptitle("When do a neural network's Q-values blow up?", size=14, weight="bold")
    problem, random = results.setting("problem").iloc[0], results.runs["random_return"].iloc[0]
    picture.supxlabel(
        f"Problem: {problem}. One line per seed. The return is the greedy policy's after "
        f"{horizon(results.runs)}, as a median. {RANDOM_MARK} No better than random play, at {random:.0f}.",
        size=9,
    )
    return picture


def _draw_panel(ax: Axes, results: Results, **settings: Any) -> None:
    """Heights are log10 on a linear axis, which is far quicker to draw than a log one."""
    _write_row(ax, 0, ("", "blew up", "return"), color=GUIDE, size=8)
    for line, (target, (name, color)) in enumerate(TARGETS.items(), 1):
        runs = runs_where(results, **settings, target=target)
        steps, ratios = results.series("value_ratio", runs["run_id"])
        heights = np.log10(on_axis(ratios, log=True)).clip(max=DECADES[1])
        paths = np.stack(np.broadcast_arrays(steps, heights), -1)
        ax.add_collection(LineCollection(list(paths), color=color, linewidth=0.9, alpha=0.6), autolim=False)
        count = blew_up(runs).sum()
        cells = name, f"{count} of {len(runs)}", _return_of(runs)
        _write_row(ax, line, cells, color=color, weight="bold" if count else "normal")
    threshold = np.log10(results.setting("divergence_factor").iloc[0])
    ax.axhspan(threshold, DECADES[1], color=DANGER, zorder=0)
    ax.axhline(threshold, color=GUIDE, linestyle="--", linewidth=0.8)
    ax.set(xlim=(0, steps[-1]), ylim=(DECADES[0], TABLE_TOP), xticks=np.linspace(0, steps[-1], 5)[:-1])
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_yticks([-2, 0, 2, 4, 6], ["0.01", "1", "100", "10⁴", "10⁶"])
    ax.spines["left"].set_bounds(*DECADES)
    ax.grid(False)


def _return_of(runs: pd.DataFrame) -> str:
    median = runs["greedy_return"].median()
    return f"{median:.0f}" + RANDOM_MARK * bool(median <= runs["random_return"].median())


def _write_row(ax: Axes, line: int, cells: tuple[str, str, str], **style: Any) -> None:
    for across, side, text in zip((0.01, 0.79, 0.99), ("left", "right", "right"), cells, strict=True):
        ax.text(across, 0.935 - 0.074 * line, text, transform=ax.transAxes, ha=side, **style)
