"""Cures for offline Q-learning, tuned alike, and judged both by their values and by their policy."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier
from td_deep.views.report.findings import Finding
from td_deep.views.style import PALETTE, new_figure

from .divergence import blows_up_sooner, if_ill, share_above, tally
from .returns import draw_both_horizons, earned, higher_return, settings_of

CLAIM = (
    "Each cure puts off the blow-up, and raises the greedy return at two horizons. Each method has the step "
    "size and the strength that earn most on every third seed; only the other seeds are reported."
)

BASELINE = "no cure"


def by_task(results: Results) -> dict[str, dict[str, pd.DataFrame]]:
    runs = results.runs.assign(lr=results.setting("optimizer.lr"))
    tasks = results.setting("problem") + results.setting("replay.epsilon").map(", ε = {:g}".format)
    return {
        str(task): {str(cure): own for cure, own in each.groupby(results.setting("variant"), sort=False)}
        for task, each in runs.groupby(tasks, sort=False)
    }


def has_bounded_head(runs: pd.DataFrame) -> bool:
    """Its values cannot blow up, so that they do not is no finding."""
    return "clipped_targets" in runs and bool(runs["clipped_targets"].notna().any())


def check(results: Results) -> list[Finding]:
    findings = []
    for task, methods in by_task(results).items():
        untreated = methods.pop(BASELINE)
        findings.append(share_above(f"{task}: With no cure, most runs blow up.", untreated))
        for cure, runs in methods.items():
            tuned = earned(results, runs)
            if has_bounded_head(runs):
                values = f"{tuned.runs['clipped_targets'].mean():.0%} of its last targets are clipped"
            else:
                values = f"over all its settings, {tally(runs)}"
                # A smaller step puts off a blow-up by itself.
                alike = untreated[untreated["lr"] == tuned.runs["lr"].iloc[0]]
                later = blows_up_sooner(f"{task}: Runs blow up sooner without {cure}.", alike, tuned.runs)
                findings.append(later._replace(evidence=f"{later.evidence}; {tally(tuned.runs)}"))
            gain = higher_return(f"{task}: The return is higher with {cure}.", results, runs, untreated)
            evidence = f"{gain.evidence}, with {settings_of(results, tuned, runs)}; {values}"
            findings.append(if_ill(gain._replace(evidence=evidence), untreated))
    return findings


def figure(results: Results) -> Figure:
    tasks = by_task(results)
    picture, axes = new_figure(len(tasks), 2, 9.5, 3.8 * len(tasks))
    for (times, returns), (task, methods) in zip(axes, tasks.items(), strict=True):
        for place, (cure, untuned) in enumerate(methods.items()):
            if has_bounded_head(untuned):
                continue
            runs = earned(results, untuned).runs
            steps, shares = kaplan_meier(runs["diverged_at"], runs["steps"])
            steps, shares = np.r_[0, steps, runs["steps"].max()], np.r_[0, shares, shares.max(initial=0)]
            # Cures under which no run blows up would hide each other.
            dashes = 3 + place, 1 + place
            times.step(steps, shares, where="post", color=PALETTE[place], label=cure, dashes=dashes)
        times.set(title=task, xlabel="updates", ylabel="share that blew up", ylim=(-0.03, 1.03))
        times.locator_params("x", nbins=4)
        draw_both_horizons(returns, results, methods, PALETTE)
    axes[0, 0].legend()
    return picture
