"""Which of its parts stream Q(λ) needs, with no replay and no target network to steady it."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, PALETTE, capped, new_figure

from .divergence import tally
from .returns import draw_both_horizons, higher_return

CLAIM = "Stream Q(λ) keeps its values in range, and at two horizons earns more than with any part removed."

WHOLE = "whole"


def check(results: Results) -> list[Finding]:
    whole = runs_where(results, variant=WHOLE)
    findings = [
        Finding.check("Its values stay in range.", set(whole["outcome"]) == {"in_range"}, tally(whole))
    ]
    for name in results.setting("variant").unique():
        if name != WHOLE:
            lacking = runs_where(results, variant=name)
            gain = higher_return(f"The return is higher than with {name}.", results, whole, lacking)
            findings.append(gain._replace(evidence=f"{gain.evidence}; with {name}, {tally(lacking)}"))
    return findings


def figure(results: Results) -> Figure:
    picture, [[peaks, returns]] = new_figure(1, 2, 9.5, 4)
    variants = {name: runs_where(results, variant=name) for name in results.setting("variant").unique()}
    for place, runs in enumerate(variants.values()):
        peaks.scatter([place] * len(runs), capped(runs["peak_ratio"]), 12, PALETTE[place], alpha=0.6)
    peaks.axhline(results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8)
    peaks.set(yscale="log", ylabel="peak |Q| / bound, of each run")
    peaks.set_xticks(range(len(variants)), list(variants), rotation=30, ha="right")
    draw_both_horizons(returns, results, variants, PALETTE)
    return picture
