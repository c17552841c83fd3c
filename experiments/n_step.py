"""n-step TD on the 19-state walk (Sutton and Barto, Figure 7.2)."""

import pandas as pd
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding
from td_deep.views.style import new_figure

from .classic import by_step_size, draw_step_size_curves, early_errors, middle_beats_ends

CLAIM = "Early in learning, returns of a few steps beat both TD(0) and returns long enough to be Monte Carlo."


def tables(results: Results) -> dict[float, pd.DataFrame]:
    errors = early_errors(results)
    return {
        n: by_step_size(results, runs, errors) for n, runs in results.runs.groupby(results.setting("rule.n"))
    }


def check(results: Results) -> list[Finding]:
    return middle_beats_ends("n", tables(results))


def figure(results: Results) -> Figure:
    picture, [[ax]] = new_figure(1, 1, 6.5, 3.8)
    draw_step_size_curves(ax, "n", tables(results))
    ax.set(
        title="n-step TD: an intermediate n does best", ylabel="RMS value error, mean over episodes and seeds"
    )
    picture.legend(loc="outside right center")
    return picture
