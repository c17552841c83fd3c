"""One row per condition, from one row per run."""

import numpy as np
import pandas as pd

from td_deep.results.metrics import metric
from td_deep.results.records import IDENTITY, OUTCOME, VERDICTS
from td_deep.results.statistics import wilson

MEDIANS = ("growth_rate", "peak_ratio", "max_value", "value_error", "episode_return", "greedy_return")


def counted(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that count in a statistic: none that failed, and one seed of a deterministic condition."""
    good = runs[runs["verdict"] != "failed"]
    return good[~(good["deterministic"].astype(bool) & good["condition"].duplicated())]


def ranked(runs: pd.DataFrame, name: str) -> pd.Series:
    """The metric, infinitely bad for a diverged run without a number, unless its whole condition lacks it."""
    values, worse = runs[name].astype(float), metric(name).worse
    measured = values.notna().groupby(runs["condition"]).transform("any")
    lost = values.isna() & measured & (runs["verdict"] == "diverged")
    return values.mask(lost, worse * np.inf) if worse else values


def own_metrics(runs: pd.DataFrame, swept: list[str]) -> list[str]:
    """Those that a rule logs."""
    return [name for name in runs.select_dtypes("number") if name not in {*IDENTITY, *OUTCOME, *swept}]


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
    crossings = good[good["verdict"] == "diverged"].groupby("condition")["diverged_at"]
    table["diverged_at"] = crossings.quantile(0.5, interpolation="lower")  # a step that some run has
    table["predicted"] = good.groupby("condition")["predicted"].first()
    for name in (*MEDIANS, *own_metrics(runs, swept)):
        table[name] = ranked(good, name).groupby(good["condition"]).median()
    return table.reset_index()
