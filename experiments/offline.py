"""Offline Q-learning, as the data covers fewer of the actions that the bootstrap asks about."""

from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, PALETTE, capped, new_figure
from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval

from .deep import blew_up, lower_peaks, share_with_errors

CLAIM = (
    "The less the data's policy explores, the further offline Q-learning strays, even with a target network."
)


def check(results: Results) -> list[Finding]:
    epsilon, findings = results.setting("replay.epsilon"), []
    for task in results.setting("variant").unique():
        broad, narrow = (
            runs_where(results, variant=task, replay__epsilon=value)
            for value in (epsilon.max(), epsilon.min())
        )
        findings.append(
            lower_peaks(
                f"{task}: Values peak lower on the broadest data than on the narrowest.", broad, narrow
            )
        )
        if broad["value_error"].notna().all():
            excess = capped(narrow["value_error"]) - capped(broad["value_error"])
            low, high = mean_interval(excess)
            evidence = f"by {excess.mean():.3g}, 95% interval {low:.3g} to {high:.3g}"
            findings.append(
                Finding.positive(f"{task}: The error against Q* is lower too.", low, high, evidence)
            )
    return findings


def figure(results: Results) -> Figure:
    picture, [(shares, peaks)] = new_figure(1, 2, 8, 3.3, sharex=True)
    values = sorted(results.setting("replay.epsilon").unique(), reverse=True)
    for number, task in enumerate(results.setting("variant").unique()):
        groups = [runs_where(results, variant=task, replay__epsilon=value) for value in values]
        places = [place + 0.12 * number for place in range(len(values))]
        shares.plot(
            places, [blew_up(runs).mean() for runs in groups], "o-", color=PALETTE[number], label=task
        )
        for place, runs in zip(places, groups, strict=True):
            shares.errorbar(place, *share_with_errors(blew_up(runs)), color=PALETTE[number], linewidth=0.8)
            peaks.scatter(
                [place] * len(runs), capped(runs["peak_ratio"]), 10, PALETTE[number], alpha=0.6, linewidths=0
            )
    peaks.axhline(results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8)
    peaks.set(ylabel="peak |Q| / bound, per seed", yscale="log")
    shares.set_ylabel("share past the threshold (95% interval)")
    shares.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    shares.legend()
    picture.supxlabel("share of the expert's actions that are random: coverage shrinks to the right", size=9)
    return picture
