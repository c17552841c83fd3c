"""Each cure alone, on settings that blow up without one."""

from matplotlib.figure import Figure

from td_deep.results.comparison import Comparison, compare
from td_deep.results.results import Results
from td_deep.views.report import methods
from td_deep.views.report.findings import Finding
from td_deep.views.text import estimate

from .divergence import horizon, lower_peaks, share_above, tally

CLAIM = (
    "Each cure lowers the peak of the values, over the same step sizes. Its return is taken at the step "
    "size that does best on every third seed; only the other seeds are reported."
)

BASELINE = "no cure"


def tuned(results: Results) -> Comparison:
    return compare(results, "variant", ["optimizer.lr"], "greedy_return", BASELINE)


def check(results: Results) -> list[Finding]:
    comparison, findings = tuned(results), []
    for row in comparison.table().itertuples():
        runs, untreated = (comparison.tasks[row.task][name].untuned for name in (row.method, BASELINE))
        if row.method == BASELINE:
            finding = share_above(f"{row.task}: With no cure, most runs blow up.", runs)
        else:
            finding = lower_peaks(f"{row.task}: Peaks are lower with {row.method}.", runs, untreated)
            finding = finding._replace(evidence=f"{finding.evidence}; {tally(runs)}")
        score = estimate(row.score, row.score_low, row.score_high)
        earned = f"return {score} after {horizon(runs)}, at {row.tuned}"
        findings.append(finding._replace(evidence=f"{finding.evidence}; {earned}"))
    return findings


def figure(results: Results) -> Figure:
    return methods.figure(tuned(results))
