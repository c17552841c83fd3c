"""The spiral of Tsitsiklis and Van Roy (1997)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep import exact
from td_deep.core.model import Array
from td_deep.problems.counterexamples import Spiral
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import problem_of, setting_of
from .divergence import all_diverge, if_decided, none_diverges

CLAIM = (
    "With a nonlinear approximator, TD(0) can diverge even on-policy. Three-step returns turn the same "
    "spiral inward. In both cases dθ/dt = c‖V‖², with the c that theory gives."
)

PLANE = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])  # of the values that sum to zero
SMOOTH = 4  # past this many times its first length, V jumps too far in a step to trace the curve
TOLERANCE = 0.01


def path(results: Results, runs: pd.DataFrame) -> tuple[Array, Array]:
    """Steps, and the values in their plane [K, 2]."""
    steps, [values] = results.series("values", runs["run_id"][:1])
    sizes = np.hypot.reduce(values, axis=1)
    smooth = np.logical_and.accumulate(sizes <= SMOOTH * sizes[0])
    return steps[smooth], values[smooth] @ PLANE.T


def check(results: Results) -> list[Finding]:
    one, three = (runs_where(results, rule__n=n) for n in (1, 3))
    errors = results.series("value_error", three["run_id"])[1][0]
    settles = none_diverges("With three-step returns, the values stay bounded.", three)
    findings = [
        all_diverge("TD(0) diverges.", one),
        settles._replace(
            evidence=f"{settles.evidence}; the error goes from {errors[0]:.3g} to {errors[-1]:.3g}"
        ),
    ]
    for n, runs in ((1, one), (3, three)):
        gamma, lr, epsilon = (
            setting_of(results, runs, key) for key in ("gamma", "optimizer.lr", "network.epsilon")
        )
        steps, points = path(results, runs)
        # ‖V‖ goes as exp(εθ), so 1 / ‖V‖² falls at the steady rate 2εc.
        measured = -np.polyfit(lr * steps, 1 / (points**2).sum(1), 1)[0] / (2 * epsilon)
        theory = exact.spiral_drift(
            problem_of(results, runs, Spiral).model(), exact.Method(gamma=gamma, n=n), epsilon
        )
        statement = f"For n = {n}, c is within {TOLERANCE:.0%} of theory."
        holds, evidence = abs(measured / theory - 1) < TOLERANCE, f"{measured:.6f} against {theory:.6f}"
        findings.append(if_decided(Finding.check(statement, holds, evidence), runs))
    return findings


def figure(results: Results) -> Figure:
    picture, [[ax]] = new_figure(1, 1, 5.6, 4)
    for n, label, color in ((1, "TD(0): outward", PALETTE[1]), (3, "3-step TD: inward", PALETTE[0])):
        _, points = path(results, runs_where(results, rule__n=n))
        ax.plot(*points.T, color=color, label=label)
        ax.annotate(
            "", points[-1], points[-2], arrowprops={"arrowstyle": "-|>", "color": color, "mutation_scale": 16}
        )
    ax.plot(*points[0], "ko", label="start")
    ax.plot(0, 0, "k+", label="true values")
    ax.set(
        aspect="equal",
        xlabel="(V₀ − V₁) / √2",
        ylabel="(V₀ + V₁ − 2V₂) / √6",
        title="On-policy TD on a nonlinear approximator",
    )
    picture.legend(loc="outside right center")
    return picture
