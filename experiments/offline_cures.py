"""Cures for offline Q-learning, tuned alike, and judged both by their values and by their policy."""

import numpy as np
from matplotlib.figure import Figure

from td_deep.report.findings import Finding
from td_deep.report.style import PALETTE, new_figure
from td_deep.results.comparison import Comparison, compare
from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier

from .divergence import crossed, crosses_sooner, most_cross, share, tally
from .returns import draw_mean, higher_return, if_ill, with_late_returns

CLAIM = (
    "Each cure puts off divergence, and raises the greedy return. Each has the step size and the strength "
    "that earn most on every third seed; only the other seeds are reported."
)

BASELINE = "no cure"
TUNED = "optimizer.lr", "rule.alpha", "rule.dr3", "optimizer.ridge", "rule.sigma", "rule.members"


def tuned(results: Results) -> Comparison:
    varied = [key for key in TUNED if key in results.swept]
    return compare(results, "variant", varied, "greedy_return", BASELINE)


def check(results: Results) -> list[Finding]:
    findings, lr = [], results.setting("optimizer.lr").set_axis(results.runs["run_id"])
    for task, entries in tuned(results).tasks.items():
        baseline = entries.pop(BASELINE)
        untreated = baseline.untuned
        findings.append(most_cross(f"{task}: With no cure, most runs pass the threshold.", untreated))
        for cure, entry in entries.items():
            runs = with_late_returns(results, entry.runs)
            # A smaller step puts off divergence by itself.
            alike = untreated[untreated["run_id"].map(lr) == lr[runs["run_id"].iloc[0]]]
            later = crosses_sooner(f"{task}: Runs pass the threshold sooner without {cure}.", alike, runs)
            gain = higher_return(
                f"{task}: The return is higher with {cure}.", runs, with_late_returns(results, baseline.runs)
            )
            anywhere = f"over all its settings, {share(crossed(entry.untuned))} pass it"
            findings += [
                later._replace(evidence=f"{later.evidence}; {tally(runs)}; {anywhere}"),
                if_ill(gain._replace(evidence=f"{gain.evidence}; tuned to {entry.tuned}"), untreated),
            ]
    return findings


def figure(results: Results) -> Figure:
    tasks = tuned(results).tasks
    picture, axes = new_figure(len(tasks), 2, 8.5, 3.4 * len(tasks))
    for (times, returns), (task, entries) in zip(axes, tasks.items(), strict=True):
        for place, (cure, entry) in enumerate(entries.items()):
            runs, color = with_late_returns(results, entry.runs), PALETTE[place]
            steps, shares = kaplan_meier(runs["diverged_at"], runs["followed_to"])
            steps, shares = (
                np.r_[0, steps, runs["followed_to"].max()],
                np.r_[0, shares, shares.max(initial=0)],
            )
            # Cures under which no run crosses would hide each other.
            times.step(steps, shares, where="post", color=color, label=cure, dashes=(3 + place, 1 + place))
            draw_mean(returns, place, runs["late_return"], color)
        times.set(title=task, xlabel="updates", ylabel="share past the threshold", ylim=(-0.03, 1.03))
        times.locator_params("x", nbins=4)
        returns.set_xticks(range(len(entries)), list(entries), rotation=30, ha="right")
        returns.set_ylabel("greedy return (95% interval)")
    axes[0, 0].legend()
    return picture
