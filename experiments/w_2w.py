"""One transition, from a value of w to a value of 2w (Sutton and Barto, §11.2)."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import DASHED, setting_of
from .divergence import diverges, holds_for_all, if_decided, stays_bounded

CLAIM = (
    "Each target period of K updates multiplies w by 2γ + (1 − 2γ)(1 − α)^K. So w grows exactly when "
    "γ is above 1/2, and a target network only slows it."
)

TOLERANCE = 0.02  # the measured slope is fitted across the steps that a target network makes


def growth(gamma: ArrayLike, lr: ArrayLike, period: ArrayLike) -> Array:
    """ln(w) per update, by the claim's formula."""
    doubled, kept = 2 * np.asarray(gamma), (1 - np.asarray(lr)) ** np.asarray(period)
    return np.log(doubled + (1 - doubled) * kept) / np.asarray(period)


def check(results: Results) -> list[Finding]:
    gamma, lr, period = (results.setting(key) for key in ("gamma", "optimizer.lr", "target.period"))
    runs, above, formula = results.runs, gamma > 0.5, growth(gamma, lr, period)
    agrees = diverges(runs).where(above, stays_bounded(runs))
    disagrees = stays_bounded(runs).where(above, diverges(runs))
    misses = (runs["growth_rate"] / formula - 1).abs()[formula != 0]
    statement = f"The measured growth rate is the formula's, within {TOLERANCE:.0%}."
    matches = Finding.check(
        statement, (misses < TOLERANCE).all(), f"the largest difference is {misses.max():.2g}"
    )
    return [
        holds_for_all("w diverges if and only if γ > 1/2, at every period.", runs, agrees, disagrees),
        if_decided(matches, runs),
    ]


def figure(results: Results) -> Figure:
    picture, [(curves, rates)] = new_figure(1, 2, 8, 3.3)
    gamma = results.setting("gamma")
    gammas = np.linspace(gamma.min(), gamma.max())
    for period, color in zip(results.setting("target.period").unique(), PALETTE, strict=False):
        runs = runs_where(results, target__period=period)
        rates.plot(gamma[runs.index], runs["growth_rate"], "o", color=color, markersize=4)
        rates.plot(gammas, growth(gammas, setting_of(results, runs, "optimizer.lr"), period), color=color)
        steps, values = results.series("max_value", runs["run_id"][gamma[runs.index] == gamma.max()])
        curves.plot(steps, values[0], color=color, label=f"target period {period}")
    curves.set(
        title=f"γ = {gamma.max():g}", xlabel="update", ylabel="max |value|", yscale="log", ylim=(1, 1e12)
    )
    curves.legend()
    rates.axvline(0.5, **DASHED)
    rates.set(title="Measured (dots) and formula (lines)", xlabel="γ", ylabel="growth of ln w per update")
    picture.suptitle("w → 2w diverges for γ > 1/2, whatever the target period")
    return picture
