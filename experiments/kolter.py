"""Kolter's (2011) two states, on which a bounded fixed point can be arbitrarily poor."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from td_deep import exact
from td_deep.problems.counterexamples import Kolter
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, PALETTE, new_figure

from .classic import DASHED, problem_of, setting_of
from .divergence import all_diverge, diverges

CLAIM = (
    "Stable does not mean accurate. The feature fits the true values almost exactly, yet the error at "
    "the TD fixed point grows without bound as the state weights near a pole. Past the pole, TD diverges."
)

TOLERANCE = 0.01


def theory(results: Results, p: float) -> tuple[float, float, float]:
    """A, the error at the TD fixed point, and the least error possible."""
    model = replace(problem_of(results, results.runs, Kolter), p=p).model()
    method = exact.Method(gamma=setting_of(results, results.runs, "gamma"), off_policy=True)
    a, b, _ = exact.linear_system(model, method)
    best = exact.monte_carlo_fixed_point(model, method)
    return a.item(), exact.value_error(model, method, b / a[0]), exact.value_error(model, method, best)


def pole(results: Results) -> float:
    """Where A, which is linear in p, passes zero."""
    first, last = theory(results, 0)[0], theory(results, 1)[0]
    return first / (first - last)


def check(results: Results) -> list[Finding]:
    p, runs, edge = results.setting("problem.p"), results.runs, pole(results)
    settled, beyond = (runs_where(results, problem__p=list(p[side])) for side in (p < edge, p > edge))
    misses = settled["value_error"] / [theory(results, share)[1] for share in p[settled.index]] - 1
    worst = settled["value_error"].idxmax()
    error, least = runs["value_error"][worst], theory(results, p[worst])[2]
    return [
        Finding.check(
            f"Below the pole, each run's error is within {TOLERANCE:.0%} of the fixed point's.",
            (misses.abs() < TOLERANCE).all(),
            f"the largest difference is {misses.abs().max():.2g}",
        ),
        Finding.check(
            "A stable run ends with over 1,000 times the least error possible.",
            runs["verdict"][worst] == "stable" and error > 1000 * least,
            f"{error:.3g} against {least:.2g}, at p = {p[worst]:g}",
        ),
        all_diverge(f"Past the pole, at p = {edge:.6f}, every run diverges.", beyond),
    ]


def figure(results: Results) -> Figure:
    picture, [[ax]] = new_figure(1, 1, 6, 3.5)
    p, edge, top = results.setting("problem.p"), pole(results), 100
    shares = edge - np.geomspace(max(edge - p.min(), 0.1), 1e-5, 400)
    _, errors, least = np.transpose([theory(results, share) for share in shares])
    ax.plot(shares, errors, color=PALETTE[0], linewidth=1, label="TD fixed point")
    ax.plot(shares, least, color=GUIDE, linewidth=1, label="best weight")
    diverged = diverges(results.runs)
    ax.plot(p[~diverged], results.runs["value_error"][~diverged], "o", color=PALETTE[0], label="measured")
    ax.plot(p[diverged], [top] * diverged.sum(), "^", color=PALETTE[1], label="measured: diverged")
    ax.axvline(edge, label="pole", **DASHED)
    ax.set(
        yscale="log",
        ylim=(1e-4, 2 * top),
        ylabel="RMS value error",
        xlabel="p, the first state's share of updates (0.5 is on-policy)",
    )
    ax.set_title("Off-policy TD can be stable and still far from the truth")
    ax.legend()
    return picture
