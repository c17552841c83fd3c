"""The words that every study uses, which are the console's.

A run blew up if its `outcome` says so: a fact about its own horizon. It diverges if its verdict is `diverged`
or `growing`, and stays bounded if that is `stable` or `recovered`. An undecided run is evidence for neither.
"""

import numpy as np
import pandas as pd

from td_deep.results.records import BLEW_UP, VERDICTS
from td_deep.results.scores import score_named
from td_deep.results.statistics import mean_interval, wilson
from td_deep.results.summary import counted
from td_deep.views.report.findings import Finding
from td_deep.views.text import estimate

DECIDED = 0.9  # of the runs, for a claim about all of them


def diverges(runs: pd.DataFrame) -> pd.Series:
    return runs["verdict"].isin(["diverged", "growing"])


def stays_bounded(runs: pd.DataFrame) -> pd.Series:
    return runs["verdict"].isin(["stable", "recovered"])


def blew_up(runs: pd.DataFrame) -> pd.Series:
    return runs["outcome"].isin(BLEW_UP)


def horizon(runs: pd.DataFrame) -> str:
    return f"{runs['steps'].min():,} steps"


def tally(runs: pd.DataFrame) -> str:
    """What happened."""
    runs = counted(runs)
    count, still = blew_up(runs).sum(), (runs["outcome"] == "out_of_range").sum()
    return f"{count} of {len(runs)} blew up" + f", {still} still out of range" * bool(count)


def outlook(runs: pd.DataFrame) -> str:
    """What happened, and then what may."""
    counts = counted(runs)["verdict"].value_counts()
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if verdict in counts)
    return f"{tally(runs)}; outlook: {verdicts}"


def holds_for_all(statement: str, runs: pd.DataFrame, agrees: pd.Series, disagrees: pd.Series) -> Finding:
    if disagrees.any():
        return Finding(statement, "contradicted", outlook(runs))
    return Finding(statement, "supported" if agrees.mean() >= DECIDED else "undecided", outlook(runs))


def all_diverge(statement: str, runs: pd.DataFrame) -> Finding:
    return holds_for_all(statement, runs, diverges(runs), stays_bounded(runs))


def none_diverges(statement: str, runs: pd.DataFrame) -> Finding:
    return holds_for_all(statement, runs, stays_bounded(runs), diverges(runs))


def some_diverge(statement: str, runs: pd.DataFrame) -> Finding:
    if diverges(runs).any():
        return Finding(statement, "supported", outlook(runs))
    return Finding(statement, "contradicted" if stays_bounded(runs).all() else "undecided", outlook(runs))


def if_decided(finding: Finding, runs: pd.DataFrame) -> Finding:
    """For a finding on how runs grow or settle, which says nothing of runs that have done neither."""
    is_decided = (diverges(runs) | stays_bounded(runs)).mean() >= DECIDED
    return (
        finding if is_decided or finding.outcome == "contradicted" else finding._replace(outcome="undecided")
    )


def if_ill(finding: Finding, untreated: pd.DataFrame) -> Finding:
    """Nothing is shown of a cure where no run blows up or diverges without it."""
    is_ill = (blew_up(untreated) | diverges(untreated)).any()
    return finding if is_ill else finding._replace(outcome="undecided")


def share_above(statement: str, runs: pd.DataFrame, least: float = 0.5) -> Finding:
    """Whether more than this share blow up."""
    low, high = wilson(blew_up(runs).sum(), len(runs))
    return Finding.positive(statement, low - least, high - least, _with_interval(runs, low, high))


def few_blow_up(statement: str, runs: pd.DataFrame, most: float) -> Finding:
    low, high = wilson(blew_up(runs).sum(), len(runs))
    return Finding.positive(statement, most - high, most - low, _with_interval(runs, low, high))


def _with_interval(runs: pd.DataFrame, low: float, high: float) -> str:
    return f"{tally(runs)}; share_blew_up {blew_up(runs).mean():.0%} [{low:.0%}, {high:.0%}]"


def blows_up_sooner(statement: str, sooner: pd.DataFrame, later: pd.DataFrame) -> Finding:
    """By the mean log time below the threshold, up to the horizon that all share. Seeds are paired."""
    both = pd.concat([sooner, later])
    seen = both["steps"][~blew_up(both)].min()  # NaN if all blew up
    first, second = (np.log(np.fmin(runs.set_index("seed")["diverged_at"], seen)) for runs in (sooner, later))
    gaps = (second - first).dropna()
    low, high = mean_interval(gaps)
    cap = "" if np.isnan(seen) else f", counted up to {seen:,.0f}"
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
    counts = " against ".join(f"{blew_up(runs).sum()} of {len(runs)}" for runs in (calm, wild))
    evidence = f"log10 peak lower by {gaps.mean():.3f} [{low:.3f}, {high:.3f}]; {counts} blew up"
    return if_ill(Finding.positive(statement, low, high, evidence), both)
