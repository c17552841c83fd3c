"""Greedy returns, for the studies that judge a cure by more than its values."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from td_deep.report.findings import Finding
from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval

from .divergence import crossed, diverges


def with_late_returns(results: Results, runs: pd.DataFrame) -> pd.DataFrame:
    """Adds `late_return`: the mean greedy return over the evaluations in the second half of each run."""
    steps, returns = results.series("greedy_return", runs["run_id"])
    return runs.assign(late_return=returns[:, steps > steps[-1] / 2].mean(1))


def higher_return(statement: str, runs: pd.DataFrame, others: pd.DataFrame, margin: float = 0) -> Finding:
    """Whether `runs` earn more than `others` do, less the margin. Seeds are paired."""
    ours, theirs = (each.set_index("seed")["late_return"] for each in (runs, others))
    low, high = mean_interval((ours - theirs).dropna())
    evidence = f"return {ours.mean():.0f} against {theirs.mean():.0f}, higher by [{low:.0f}, {high:.0f}]"
    return Finding.positive(statement, low + margin, high + margin, evidence)


def if_ill(finding: Finding, untreated: pd.DataFrame) -> Finding:
    """Nothing is shown of a cure where no run diverges without it."""
    return (
        finding if (crossed(untreated) | diverges(untreated)).any() else finding._replace(outcome="undecided")
    )


def draw_mean(ax: Axes, place: float, values: pd.Series, color: str) -> None:
    """With its 95% interval."""
    mean = values.mean()
    ax.errorbar(place, mean, np.abs(np.array(mean_interval(values)) - mean)[:, None], fmt="o", color=color)
