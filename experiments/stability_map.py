"""Two slices through the settings of linear off-policy TD, measured and predicted."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from td_deep import exact
from td_deep.core.model import Array
from td_deep.problems.counterexamples import Baird, TsitsiklisVanRoy
from td_deep.results.results import Results
from td_deep.views.overview import VERDICT_COLORS
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import new_figure

from .classic import problem_of, setting_of
from .divergence import diverges, holds_for_all, stays_bounded

CLAIM = (
    "Exact theory predicts where TD diverges, over the discount and the state weights, and over the "
    "step size and the target period."
)

SLICES = {
    "weighting": ("Tsitsiklis and Van Roy", "problem.first_weight", "gamma"),
    "target": ("Baird", "optimizer.lr", "target.period"),
}
RESOLUTION = 80


def check(results: Results) -> list[Finding]:
    findings = []
    for variant, (name, across, up) in SLICES.items():
        runs = runs_where(results, variant=variant)
        if (runs["predicted"] == "unknown").any():
            raise LookupError("some runs have no prediction")
        unstable = runs["predicted"] == "diverges"
        agrees = diverges(runs).where(unstable, stays_bounded(runs))
        disagrees = stays_bounded(runs).where(unstable, diverges(runs))
        statement = f"{name}: over {across} and {up}, runs diverge exactly where predicted."
        finding = holds_for_all(statement, runs, agrees, disagrees)
        findings.append(
            finding._replace(
                evidence=f"{agrees.sum()} agree and {disagrees.sum()} do not; {finding.evidence}"
            )
        )
    return findings


def predicted_map(
    results: Results, variant: str, across: pd.Series, up: pd.Series
) -> tuple[Array, Array, Array]:
    """Growth rates on a finer grid than was trained."""
    runs = runs_where(results, variant=variant)
    if variant == "weighting":
        xs, ys = (np.linspace(axis.min(), axis.max(), RESOLUTION) for axis in (across, up))
        ending, lr = (
            problem_of(results, runs, TsitsiklisVanRoy).ending,
            setting_of(results, runs, "optimizer.lr"),
        )
        columns = [
            (TsitsiklisVanRoy(ending, x).model(), [exact.Method(gamma=y, lr=lr, off_policy=True) for y in ys])
            for x in xs
        ]
    else:
        xs, ys = (np.geomspace(axis.min(), axis.max(), RESOLUTION) for axis in (across, up))
        ys = np.unique(ys.round().astype(int))
        model, gamma = problem_of(results, runs, Baird).model(), setting_of(results, runs, "gamma")
        columns = [
            (model, [exact.Method(gamma=gamma, lr=x, period=int(y), off_policy=True) for y in ys]) for x in xs
        ]
    rates = [[exact.predict(model, method).growth_rate for method in methods] for model, methods in columns]
    return xs, ys, np.transpose(rates)


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 2, 8.5, 4)
    for ax, (variant, (name, *keys)) in zip(axes, SLICES.items(), strict=True):
        runs = runs_where(results, variant=variant)
        across, up = (results.setting(key)[runs.index] for key in keys)
        ax.scatter(across, up, 70, runs["verdict"].map(VERDICT_COLORS), marker="s", linewidths=0)
        ax.contour(*predicted_map(results, variant, across, up), levels=[0], colors="black")
        ax.use_sticky_edges = False
        ax.set(title=name, xlabel=keys[0], ylabel=keys[1])
        ax.grid(False)
    axes[1].set(xscale="log", yscale="log")
    for axis in (axes[1].xaxis, axes[1].yaxis):
        axis.set_major_formatter(FormatStrFormatter("%g"))
    for verdict in results.runs["verdict"].unique():
        axes[0].plot([], [], "s", color=VERDICT_COLORS[verdict], label=verdict)
    axes[0].plot([], [], color="black", label="predicted boundary")
    picture.legend(loc="outside lower center", ncols=5)
    picture.suptitle("Verdicts of off-policy linear TD, under the boundary that theory predicts")
    return picture
