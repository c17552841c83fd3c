"""Each cure alone, on settings that diverge without one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.report.findings import Finding
from td_deep.report.style import PALETTE, new_figure
from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval

from .deep import blew_up, lower_peaks, share_with_errors

CLAIM = (
    "Each cure lowers the peak of the values, over the same step sizes. Its return is taken at the step "
    "size that does best on every fourth seed; only the other seeds are reported."
)

BASELINE = "no cure"
TUNING_EVERY = 4
DATA = {"uniform": "online"}


class Trial(NamedTuple):
    runs: pd.DataFrame  # of the reported seeds
    tuned: pd.DataFrame  # those at the chosen step size


def trials(results: Results) -> dict[str, dict[str, Trial]]:
    """By setting and cure."""
    steps, returns = results.series("greedy_return")
    late = returns[:, steps > steps[-1] / 2].mean(1)
    runs = results.runs.assign(greedy_return=late, lr=results.setting("optimizer.lr"))
    found: dict[str, dict[str, Trial]] = {}
    keys = [results.setting(key) for key in ("problem", "replay", "variant")]
    for (problem, replay, cure), group in runs.groupby(keys, sort=False):
        tuning = group["seed"] % TUNING_EVERY == 0
        if tuning.all() or not tuning.any():
            raise LookupError("it needs seeds to tune on, and others to report")
        best = group[tuning].groupby("lr")["greedy_return"].mean().idxmax()
        reported = group[~tuning]
        found.setdefault(f"{problem}, {DATA.get(replay, replay)}", {})[cure] = Trial(
            reported, reported[reported["lr"] == best]
        )
    return found


def check(results: Results) -> list[Finding]:
    def outcome(trial: Trial) -> str:
        crossed = f"{blew_up(trial.runs).sum()} of {len(trial.runs)} past the threshold"
        return f"{crossed}; tuned return {trial.tuned['greedy_return'].mean():.0f}"

    findings = []
    for setting, cures in trials(results).items():
        untreated = cures.pop(BASELINE)
        findings.append(
            Finding.check(
                f"{setting}: With no cure, runs diverge.", blew_up(untreated.runs).any(), outcome(untreated)
            )
        )
        for cure, trial in cures.items():
            finding = lower_peaks(f"{setting}: Peaks are lower with {cure}.", trial.runs, untreated.runs)
            findings.append(finding._replace(evidence=f"{finding.evidence}; {outcome(trial)}"))
    return findings


def figure(results: Results) -> Figure:
    settings = trials(results)
    picture, axes = new_figure(len(settings), 2, 8.5, 0.4 + 2.8 * len(settings), sharey="row")
    for (shares, returns), (setting, cures) in zip(axes, settings.items(), strict=True):
        for place, (cure, (runs, tuned)) in enumerate(cures.items()):
            color = PALETTE[1] if cure == BASELINE else PALETTE[0]
            middle, errors = share_with_errors(blew_up(runs))
            shares.errorbar(middle, place, xerr=errors, fmt="o", color=color)
            mean, interval = tuned["greedy_return"].mean(), np.array(mean_interval(tuned["greedy_return"]))
            returns.errorbar(mean, place, xerr=np.abs(interval - mean)[:, None], fmt="o", color=color)
            returns.text(
                1.01,
                place,
                f"lr {tuned['lr'].iloc[0]:g}",
                transform=returns.get_yaxis_transform(),
                va="center",
                size=7,
            )
        shares.set_yticks(range(len(cures)), list(cures))
        shares.set(title=f"{setting}: share past the threshold, all step sizes", xlim=(-0.03, 1.03))
        returns.set(title="greedy return in the second half, tuned step size", ylim=(len(cures) - 0.5, -0.5))
    seeds = len(next(iter(settings.values()))[BASELINE].tuned)
    picture.supxlabel(
        f"95% intervals (Wilson, bootstrap), from the {seeds} seeds that did not choose the step size.",
        size=8,
    )
    return picture
