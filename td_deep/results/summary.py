"""One row per condition, from one row per run."""

import pandas as pd

from td_deep.metrics.catalog import IN_EVERY_ROW, RETURNS
from td_deep.results.records import BLEW_UP, IDENTITY, OUTCOME, VERDICTS
from td_deep.results.statistics import wilson

MEDIANS = ("growth_rate", "peak_ratio", *IN_EVERY_ROW)


def counted(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that count in a statistic: none that failed, and one seed of a deterministic condition."""
    good = runs[runs["verdict"] != "failed"]
    return good[~(good["deterministic"].astype(bool) & good["condition"].duplicated())]


def own_metrics(runs: pd.DataFrame, swept: list[str]) -> list[str]:
    """Those that a rule logs."""
    return [name for name in runs.select_dtypes("number") if name not in {*IDENTITY, *OUTCOME, *swept}]


def summarize(runs: pd.DataFrame, swept: list[str]) -> pd.DataFrame:
    """`runs` and `failed` count every run. The other counts are of `replicates`, the runs that count."""
    table = runs.drop_duplicates("condition").set_index("condition")[swept].copy()
    good = counted(runs)

    def count(rows: pd.DataFrame) -> pd.Series:
        return rows["condition"].value_counts().reindex(table.index, fill_value=0)

    def add_share(of: str, *ends: str) -> None:
        table[f"share_{of}"] = share = table[of] / table["replicates"]
        for name, bound in zip(ends, wilson(table[of], table["replicates"]), strict=True):
            table[name] = share.where(table["deterministic"], bound)  # exact, if not sampled

    def median_step(name: str) -> pd.Series:
        """Among the runs that have one, and a step that one of them has."""
        return good.groupby("condition")[name].quantile(0.5, interpolation="lower")

    table["runs"], table["replicates"] = count(runs), count(good)
    table["deterministic"] = count(good[good["deterministic"].astype(bool)]) > 0
    for outcome in ("in_range", *BLEW_UP):
        table[outcome] = count(good[good["outcome"] == outcome])
    table["blew_up"] = table["came_back"] + table["out_of_range"]
    add_share("blew_up", "blew_up_low", "blew_up_high")
    for verdict in VERDICTS:
        rows = runs if verdict == "failed" else good
        table[verdict] = count(rows[rows["verdict"] == verdict])
    add_share("diverged", "share_low", "share_high")
    table["diverged_at"] = median_step("diverged_at")
    table["steps"] = runs.groupby("condition")["steps"].max()
    table["followed"] = count(good[good["followed_to"] > good["steps"]])
    table["followed_to"] = runs.groupby("condition")["followed_to"].max()
    table["followed_blew_up"] = count(good[good["followed_diverged_at"].notna()])
    table["followed_diverged_at"] = median_step("followed_diverged_at")
    table["predicted"] = good.groupby("condition")["predicted"].first()
    for name in (*MEDIANS, "random_return", *own_metrics(runs, swept)):
        table[name] = good[name].astype(float).groupby(good["condition"]).median()
    table["no_better_than_random"] = table[RETURNS[0]].fillna(table[RETURNS[1]]) <= table["random_return"]
    return table.reset_index()
