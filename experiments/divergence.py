"""The one criterion of divergence that every study uses: the run's verdict, and its threshold.

A run diverges if its verdict is `diverged` or `growing`, and stays bounded if that is `stable` or
`recovered`. An undecided run is evidence for neither.
"""

import numpy as np
import pandas as pd

from td_deep.report.findings import Finding
from td_deep.report.text import estimate
from td_deep.results.overview import VERDICT_COLORS
from td_deep.results.scores import score_named
from td_deep.results.statistics import mean_interval, wilson
from td_deep.results.summary import counted

DECIDED = 0.9  # of the runs, for a claim about all of them


def diverges(runs: pd.DataFrame) -> pd.Series:
    return runs["verdict"].isin(["diverged", "growing"])


def stays_bounded(runs: pd.DataFrame) -> pd.Series:
    return runs["verdict"].isin(["stable", "recovered"])


def crossed(runs: pd.DataFrame) -> pd.Series:
    """Passed the threshold at some time, whether or not it came back."""
    return runs["diverged_at"].notna()


def tally(runs: pd.DataFrame) -> str:
    counts = counted(runs)["verdict"].value_counts()
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICT_COLORS if verdict in counts)


def holds_for_all(statement: str, runs: pd.DataFrame, agrees: pd.Series, disagrees: pd.Series) -> Finding:
    if disagrees.any():
        return Finding(statement, "contradicted", tally(runs))
    return Finding(statement, "supported" if agrees.mean() >= DECIDED else "undecided", tally(runs))


def all_diverge(statement: str, runs: pd.DataFrame) -> Finding:
    return holds_for_all(statement, runs, diverges(runs), stays_bounded(runs))


def none_diverges(statement: str, runs: pd.DataFrame) -> Finding:
    return holds_for_all(statement, runs, stays_bounded(runs), diverges(runs))


def some_diverge(statement: str, runs: pd.DataFrame) -> Finding:
    if diverges(runs).any():
        return Finding(statement, "supported", tally(runs))
    return Finding(statement, "contradicted" if stays_bounded(runs).all() else "undecided", tally(runs))


def if_decided(finding: Finding, runs: pd.DataFrame) -> Finding:
    """For a finding on how runs grow or settle, which says nothing of runs that have done neither."""
    is_decided = (diverges(runs) | stays_bounded(runs)).mean() >= DECIDED
    return (
        finding if is_decided or finding.outcome == "contradicted" else finding._replace(outcome="undecided")
    )


def share(flags: pd.Series) -> str:
    low, high = wilson(flags.sum(), len(flags))
    return f"{flags.sum()} of {len(flags)} [{low:.0%}, {high:.0%}]"


def most_cross(statement: str, runs: pd.DataFrame) -> Finding:
    low, high = wilson(crossed(runs).sum(), len(runs))
    return Finding.positive(statement, low - 0.5, high - 0.5, f"{share(crossed(runs))}; {tally(runs)}")


def crosses_sooner(statement: str, sooner: pd.DataFrame, later: pd.DataFrame) -> Finding:
    """By the mean log time below the threshold, up to the horizon that all share. Seeds are paired."""
    both = pd.concat([sooner, later])
    horizon = both["followed_to"][~crossed(both)].min()  # NaN if all crossed
    first, second = (
        np.log(np.fmin(runs.set_index("seed")["diverged_at"], horizon)) for runs in (sooner, later)
    )
    gaps = (second - first).dropna()
    low, high = mean_interval(gaps)
    cap = "" if np.isnan(horizon) else f", counted up to {horizon:,.0f}"
    times = f"typically {np.exp(first.mean()):,.0f} steps against {np.exp(second.mean()):,.0f}{cap}"
    return Finding.positive(
        statement, low, high, f"{times}: a factor of {estimate(*np.exp([gaps.mean(), low, high]))}"
    )


def lower_peaks(statement: str, calm: pd.DataFrame, wild: pd.DataFrame) -> Finding:
    """Whether `calm` runs peak lower than `wild` ones, by each seed's mean log10. Seeds are paired.

    A lower peak is no cure where nothing diverges. A run that overflowed counts as the highest that did not.
    """
    both = pd.concat([wild, calm], keys=["wild", "calm"])
    logs = score_named("peak_ratio").scaled(both["peak_ratio"])
    by_seed = (
        logs.clip(upper=logs[np.isfinite(logs)].max())
        .groupby([both.index.get_level_values(0), both["seed"]])
        .mean()
    )
    gaps = (by_seed["wild"] - by_seed["calm"]).dropna()
    low, high = mean_interval(gaps)
    counts = " against ".join(f"{crossed(runs).sum()} of {len(runs)}" for runs in (calm, wild))
    evidence = f"log10 peak lower by {gaps.mean():.3f} [{low:.3f}, {high:.3f}]; past the threshold, {counts}"
    finding = Finding.positive(statement, low, high, evidence)
    return finding if (crossed(both) | diverges(both)).any() else finding._replace(outcome="undecided")
