"""Constant step sizes against ones that meet the Robbins-Monro conditions, for tabular TD(0)."""

import numpy as np
from matplotlib.figure import Figure

from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import below, draw_mean, within

CLAIM = (
    "A constant step size leaves a floor of noise, which is lower for a smaller step. With step sizes whose "
    "sum diverges and whose squares' sum converges, the error keeps falling."
)

CONSTANT, SHRINKING = ("constant 0.1", "constant 0.01"), ("decaying", "per state")
LEVEL = 0.15  # a change within this share counts as none


def curves(results: Results, variant: str) -> tuple[Array, Array]:
    return results.series("value_error", runs_where(results, variant=variant)["run_id"])


def early_and_late(results: Results, variant: str) -> tuple[Array, Array]:
    """Each seed's mean error from a tenth to three tenths of the way, and over the last fifth."""
    steps, errors = curves(results, variant)
    progress = steps / steps[-1]
    return errors[:, (progress > 0.1) & (progress <= 0.3)].mean(1), errors[:, progress > 0.8].mean(1)


def check(results: Results) -> list[Finding]:
    findings, final = [], {}
    for variant in (*CONSTANT, *SHRINKING):
        early, final[variant] = early_and_late(results, variant)
        if variant in CONSTANT:
            statement = f"{variant}: the late error over the early one is 1."
            findings.append(within(statement, final[variant] / early.mean(), 1, LEVEL))
        else:
            statement = f"{variant}: the late error is below {1 - LEVEL:.0%} of the early one."
            findings.append(below(statement, final[variant], (1 - LEVEL) * early))
    large, small = CONSTANT
    return [
        *findings,
        below("The smaller constant step has the lower floor.", final[small], final[large]),
        *(
            below(
                f"{variant} ends below both floors.", final[variant], np.minimum(final[small], final[large])
            )
            for variant in SHRINKING
        ),
    ]


def figure(results: Results) -> Figure:
    picture, [[ax]] = new_figure(1, 1, 6, 3.5)
    for variant, color in zip((*CONSTANT, *SHRINKING), (1, 4, 0, 2), strict=True):
        steps, errors = curves(results, variant)
        draw_mean(ax, steps[1:], errors[:, 1:], variant, PALETTE[color])
    ax.set(xscale="log", yscale="log", xlabel="step", ylabel="RMS value error, mean over seeds")
    ax.set_title("Constant step sizes level off, and shrinking ones keep improving")
    ax.legend()
    return picture
