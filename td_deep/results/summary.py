"""One row per condition, from one row per run."""

import numpy as np
import pandas as pd

from td_deep.results.records import VERDICTS
from td_deep.results.statistics import wilson

# +1 where larger is worse, -1 where smaller is.
WORSE = {"growth_rate": 1, "peak_ratio": 1, "max_value": 1, "value_error": 1, "episode_return": -1}


def counted(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that count in a statistic: none that failed, and one seed of a deterministic condition."""
    good = runs[runs["verdict"] != "failed"]
    return good[~(good["deterministic"].astype(bool) & good["condition"].duplicated())]


def ranked(runs: pd.DataFrame, metric: str) -> pd.Series:
    """The metric, with each diverged run made no better than any undiverged run of its condition.

    A diverged run without a number is infinitely bad, unless its whole condition lacks the metric.
    """
    badness = WORSE[metric] * runs[metric].astype(float)
    diverged, condition = runs["verdict"] == "diverged", runs["condition"]
    worst_other = badness.mask(diverged).groupby(condition).transform("max")
    measured = badness.notna().groupby(condition).transform("any")
    demoted = np.fmax(badness.fillna(np.inf), worst_other)
    return WORSE[metric] * badness.mask(diverged & measured, demoted)


def summarize(runs: pd.DataFrame, swept: list[str]) -> pd.DataFrame:
    """`runs` and `failed` count every run. The other counts are of `replicates`, the runs that count."""
    table = runs.drop_duplicates("condition").set_index("condition")[swept].copy()
    good = counted(runs)

    def count(rows: pd.DataFrame) -> pd.Series:
        return rows["condition"].value_counts().reindex(table.index, fill_value=0)

    table["runs"], table["replicates"] = count(runs), count(good)
    table["deterministic"] = count(good[good["deterministic"].astype(bool)]) > 0
    for verdict in VERDICTS:
        rows = runs if verdict == "failed" else good
        table[verdict] = count(rows[rows["verdict"] == verdict])
    table["share_diverged"] = table["diverged"] / table["replicates"]
    bounds = wilson(table["diverged"], table["replicates"])
    for name, bound in zip(("share_low", "share_high"), bounds, strict=True):
        table[name] = table["share_diverged"].where(table["deterministic"], bound)  # exact, if not sampled
    for metric in WORSE:
        table[metric] = ranked(good, metric).groupby(good["condition"]).median()
    return table.reset_index()
