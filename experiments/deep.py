"""What the studies of deep networks share."""

import numpy as np
import pandas as pd

from td_deep.report.findings import Finding
from td_deep.results.metrics import log_magnitude
from td_deep.results.statistics import mean_interval, wilson


def blew_up(runs: pd.DataFrame) -> pd.Series:
    """Passed the divergence threshold at some time, whether or not it came back."""
    return runs["diverged_at"].notna()


def log_peak(runs: pd.DataFrame) -> pd.Series:
    """log10 of peak |value| over the bound, capped so that an overflow counts as one large number."""
    return pd.Series(log_magnitude(runs["peak_ratio"].to_numpy()), runs.index)


def share(flags: pd.Series) -> str:
    low, high = wilson(flags.sum(), len(flags))
    return f"{flags.sum()} of {len(flags)}, 95% interval {low:.0%} to {high:.0%}"


def share_with_errors(flags: pd.Series) -> tuple[float, list[list[float]]]:
    """For `errorbar`."""
    low, high = wilson(flags.sum(), len(flags))
    return flags.mean(), [[flags.mean() - low], [high - flags.mean()]]


def lower_peaks(statement: str, calm: pd.DataFrame, wild: pd.DataFrame) -> Finding:
    """Whether `calm` runs peak lower than `wild` ones. The seeds are the replicates, and are paired."""
    by_seed = [log_peak(runs).groupby(runs["seed"]).mean() for runs in (wild, calm)]
    differences = (by_seed[0] - by_seed[1]).dropna().to_numpy()
    low, high = mean_interval(differences)
    evidence = f"log10 peak lower by {np.mean(differences):.2f}, 95% interval {low:.2f} to {high:.2f}"
    return Finding.positive(statement, low, high, evidence)
