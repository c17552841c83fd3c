"""Blow-ups and return, as each step of data is learned from more often."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, PALETTE, capped, new_figure

from .divergence import if_ill, lower_peaks, tally
from .returns import draw_both_horizons, higher_return

CLAIM = (
    "With no cure, more updates per step make the values peak higher. At the most updates, each cure lowers "
    "the peak, and at two horizons earns more than no cure does at its best step size."
)

BASELINE, SMALLER_STEPS = "no cure", "smaller steps"
COLORS = (*PALETTE, "#7B3FA0", "#7FA800", "#8C510A")


def check(results: Results) -> list[Finding]:
    fewest, most = results.setting("updates_per_step").agg(["min", "max"])
    findings = []
    for task in results.setting("problem").unique():
        untreated, calm = (
            runs_where(results, problem=task, variant=BASELINE, updates_per_step=ratio)
            for ratio in (most, fewest)
        )
        statement = f"{task}: With no cure, peaks are lower at {fewest} than at {most} updates per step."
        findings.append(lower_peaks(statement, calm, untreated))
        tunable = runs_where(results, problem=task, variant=[BASELINE, SMALLER_STEPS], updates_per_step=most)
        for cure in results.setting("variant").unique():
            if cure == BASELINE:
                continue
            runs = runs_where(results, problem=task, variant=cure, updates_per_step=most)
            where = f"{task}, {most} updates per step"
            finding = lower_peaks(f"{where}: Peaks are lower with {cure}.", runs, untreated)
            findings.append(finding._replace(evidence=f"{finding.evidence}; {tally(runs)}"))
            if cure != SMALLER_STEPS:
                gain = higher_return(f"{where}: The return is higher with {cure}.", results, runs, tunable)
                findings.append(if_ill(gain, untreated))
    return findings


def figure(results: Results) -> Figure:
    tasks, ratios = results.setting("problem").unique(), sorted(results.setting("updates_per_step").unique())
    picture, axes = new_figure(len(tasks), 2, 9.5, 4 * len(tasks))
    for (peaks, returns), task in zip(axes, tasks, strict=True):
        at_most = {}
        for number, cure in enumerate(results.setting("variant").unique()):
            groups = [runs_where(results, problem=task, variant=cure, updates_per_step=n) for n in ratios]
            places, color = [place + 0.03 * number for place in range(len(ratios))], COLORS[number]
            medians = [capped(runs["peak_ratio"].median()) for runs in groups]
            peaks.plot(places, medians, color=color, label=cure)
            for place, runs in zip(places, groups, strict=True):
                peaks.scatter(
                    [place] * len(runs), capped(runs["peak_ratio"]), 8, color, alpha=0.6, linewidths=0
                )
            at_most[cure] = groups[-1]
        peaks.axhline(
            results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8
        )
        peaks.set(title=task, yscale="log", ylabel="peak |Q| / bound: seeds and median")
        peaks.set_xticks(range(len(ratios)), list(map(str, ratios)))
        peaks.set_xlabel("updates per step")
        draw_both_horizons(returns, results, at_most, COLORS)
        returns.set_xlabel(f"at {ratios[-1]} updates per step")
    axes[0, 0].legend(fontsize="small", ncols=2)
    return picture
