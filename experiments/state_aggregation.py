"""The 1,000-state walk with its states in ten groups (Sutton and Barto, Figures 9.1 and 9.2)."""

import numpy as np
from matplotlib.figure import Figure

from td_deep import exact
from td_deep.core.model import FiniteModel
from td_deep.problems.chains import RandomWalk
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import DASHED, below, draw_mean, problem_of, setting_of, within

CLAIM = (
    "With approximation, Monte Carlo settles at the least error possible. TD(0) settles at its own "
    "fixed point, which is worse."
)

RULES = {"mc": ("Monte Carlo", PALETTE[1]), "td": ("TD(0)", PALETTE[0])}
MARGIN = 0.01


def theory(results: Results) -> tuple[FiniteModel, float, dict[str, float]]:
    """The model, γ, and the error at each rule's fixed point."""
    model, gamma = (
        problem_of(results, results.runs, RandomWalk).model(),
        setting_of(results, results.runs, "gamma"),
    )
    method = exact.Method(gamma=gamma)
    a, b, _ = exact.linear_system(model, method)
    points = {"mc": exact.monte_carlo_fixed_point(model, method), "td": np.linalg.solve(a, b)}
    return model, gamma, {rule: exact.value_error(model, method, weights) for rule, weights in points.items()}


def check(results: Results) -> list[Finding]:
    errors, limits = (
        {rule: runs_where(results, rule=rule)["value_error"] for rule in RULES},
        theory(results)[2],
    )
    return [
        *(
            within(f"{name} ends at its fixed point's error.", errors[rule], limits[rule], MARGIN)
            for rule, (name, _) in RULES.items()
        ),
        below("Monte Carlo ends with less error than TD(0).", errors["mc"], errors["td"]),
    ]


def figure(results: Results) -> Figure:
    picture, [(values, curves)] = new_figure(1, 2, 8, 3.4)
    model, gamma, limits = theory(results)
    live = np.flatnonzero(~model.terminal)
    values.plot(live, exact.state_values(model, gamma)[live], color="black", linewidth=1, label="true values")
    for rule, (name, color) in RULES.items():
        run_ids = runs_where(results, rule=rule)["run_id"]
        weights = np.mean([results.parameters(run_id)["weight"][0] for run_id in run_ids], axis=0)
        values.plot(live, model.features[live] @ weights, color=color, label=name)
        draw_mean(curves, *results.series("value_error", run_ids), name, color)
        curves.axhline(limits[rule], **DASHED)
    values.set(title="Final values, mean over seeds", xlabel="state", ylabel="value")
    values.legend()
    curves.set(title="Dashed: the exact fixed points", xlabel="step", ylabel="RMS value error", ylim=(0, 0.3))
    curves.locator_params("x", nbins=4)
    picture.suptitle("With states in groups, TD settles farther from the truth than Monte Carlo")
    return picture
