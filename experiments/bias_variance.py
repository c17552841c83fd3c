"""Bias and variance of n-step targets for the first state of Boyan's chain.

No state comes twice in an episode, and updates go in order. So after one episode at step size 1, the
first state holds exactly the target that the rule formed from the initial values.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep import exact
from td_deep.problems.chains import Boyan
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import below, problem_of, setting_of, within

CLAIM = (
    "A longer return has less bias and more variance. So TD(0) has the best target when the values it "
    "bootstraps from are right, and longer returns do when they are wrong."
)

RIGHT, WRONG = -2, -1.5  # initial slopes
NO_BIAS = 0.5  # about 2% of the true value


def target_errors(results: Results, slope: float) -> pd.DataFrame:
    """Target minus true value, with a row per seed and a column per n."""
    runs = runs_where(results, problem__initial_slope=slope, optimizer__lr=1, episodes=1, network="tabular")
    truth = exact.state_values(problem_of(results, runs, Boyan).model(), setting_of(results, runs, "gamma"))
    targets = results.series("values", runs["run_id"])[1][:, -1, -1]
    table = runs.assign(miss=targets - truth[-1], n=results.setting("rule.n"))
    return table.pivot(index="seed", columns="n", values="miss")


def check(results: Results) -> list[Finding]:
    right, wrong = target_errors(results, RIGHT), target_errors(results, WRONG)
    td, mc = wrong.columns.min(), wrong.columns.max()
    spread, squared = (wrong - wrong.mean()) ** 2, wrong**2
    middle = squared.drop(columns=[td, mc]).mean().idxmin()
    return [
        within(f"The return of n = {mc} is unbiased.", wrong[mc], 0, NO_BIAS),
        below(f"From wrong values, it has less bias than that of n = {td}.", wrong[mc], wrong[td]),
        below(f"n = {td} has the lower variance.", spread[td], spread[mc]),
        below(
            f"From the right values, n = {td} has the lower squared error.", right[td] ** 2, right[mc] ** 2
        ),
        *(
            below(
                f"From wrong ones, n = {middle} has a lower squared error than n = {end}.",
                squared[middle],
                squared[end],
            )
            for end in (td, mc)
        ),
    ]


def figure(results: Results) -> Figure:
    slopes = results.setting("problem.initial_slope").unique()
    picture, [axes] = new_figure(1, len(slopes), 9, 3.3)
    for ax, slope in zip(axes, slopes, strict=True):
        errors = target_errors(results, slope)
        labels, variance = [str(n) for n in errors], np.var(errors.to_numpy(), axis=0)
        ax.bar(labels, variance, color=PALETTE[0], label="variance")
        ax.bar(labels, errors.mean() ** 2, bottom=variance, color=PALETTE[1], label="bias²")
        ax.set(
            title=f"Bootstrapping from values {1 - slope / RIGHT:.0%} off",
            xlabel="n (1 is TD(0), 12 is Monte Carlo)",
        )
        ax.grid(False, axis="x")
    axes[0].set_ylabel("mean squared error of the target")
    axes[0].legend(loc="upper left")
    picture.suptitle("Longer returns trade bias for variance")
    return picture
