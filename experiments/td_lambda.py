"""Three forms of TD(λ) on the 19-state walk (Sutton and Barto, Figures 12.3, 12.6 and 12.8)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import new_figure

from .classic import at_best, below, by_step_size, draw_step_size_curves, early_errors, middle_beats_ends

CLAIM = (
    "An intermediate λ does best, in the forward view and the backward. True online TD(λ) beats "
    "accumulating traces, which break down at large step sizes."
)

RULES = {"lambda_return": "λ-return", "td_lambda": "Accumulating traces", "true_online": "True online"}
COMPARED = 0.8  # the λ at which the two kinds of trace meet


def tables(results: Results) -> dict[str, dict[float, pd.DataFrame]]:
    errors, lam = early_errors(results), results.setting("rule.lam")
    return {
        rule: {
            value: by_step_size(results, runs, errors)
            for value, runs in runs_where(results, rule=rule).groupby(lam)
        }
        for rule in RULES
    }


def check(results: Results) -> list[Finding]:
    found = tables(results)
    findings = [
        finding._replace(statement=f"{name}: {finding.statement}")
        for rule, name in RULES.items()
        for finding in middle_beats_ends("λ", found[rule])
    ]
    true, accumulating = found["true_online"][COMPARED], found["td_lambda"][COMPARED]
    largest = true.columns.max()
    return [
        *findings,
        below(
            f"At λ = {COMPARED} and the best α of each, true online beats accumulating traces.",
            at_best(true),
            at_best(accumulating),
        ),
        below(
            f"At α = {largest:g}, the log10 of its error is lower too.",
            *(np.log10(table[largest]) for table in (true, accumulating)),
        ),
    ]


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, len(RULES), 9.5, 3.5, sharey=True)
    for ax, (rule, by_lambda) in zip(axes, tables(results).items(), strict=True):
        draw_step_size_curves(ax, "λ", by_lambda)
        ax.set_title(RULES[rule])
    axes[0].set_ylabel("mean RMS value error")
    picture.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    picture.suptitle("TD(λ): an intermediate λ does best, and true online traces bear larger steps")
    return picture
