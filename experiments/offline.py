"""Offline Q-learning, as the data covers fewer of the actions that the bootstrap asks about."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import line_style, new_figure

from .divergence import blew_up, blows_up_sooner, share_above, tally

CLAIM = (
    "Given time, offline DQN blows up even with a target network, however much its data's policy "
    "explores. The less that policy explores, the sooner."
)


def check(results: Results) -> list[Finding]:
    findings = []
    for task in results.setting("variant").unique():
        values = sorted(results.setting("replay.epsilon").unique())
        runs = {value: runs_where(results, variant=task, replay__epsilon=value) for value in values}
        findings += [
            share_above(f"{task}: At ε = {value:g}, most runs blow up.", runs[value]) for value in values
        ]
        findings += [
            blows_up_sooner(
                f"{task}: ε = {narrow:g} blows up sooner than {broad:g}.", runs[narrow], runs[broad]
            )
            for narrow, broad in pairwise(values)
            if blew_up(runs[narrow]).any() or blew_up(runs[broad]).any()
        ]
    return findings


def figure(results: Results) -> Figure:
    tasks, values = results.setting("variant").unique(), sorted(results.setting("replay.epsilon").unique())
    picture, [axes] = new_figure(1, len(tasks), 1 + 4 * len(tasks), 3.3, sharey=True)
    for ax, task in zip(axes, tasks, strict=True):
        for index, value in enumerate(values):
            runs = runs_where(results, variant=task, replay__epsilon=value)
            steps, shares = kaplan_meier(runs["diverged_at"], runs["steps"])
            steps = np.r_[min(1000, runs["steps"].min() / 10), steps, runs["steps"].max()]
            shares = np.r_[0, shares, shares.max(initial=0)]
            ax.step(steps, shares, where="post", label=f"ε = {value:g}", **line_style(index))
        ax.set(title=f"{task}: {tally(runs_where(results, variant=task))}", xlabel="update", xscale="log")
    axes[0].set(ylabel="runs that blew up (Kaplan-Meier)", ylim=(-0.03, 1.03))
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    picture.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", title="random actions")
    return picture
