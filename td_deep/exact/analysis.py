"""Everything that theory says about one method on one problem, as data and in words."""

import math
import textwrap
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import linear
from td_deep.exact.chain import update_weights
from td_deep.exact.method import Method
from td_deep.exact.remedies import MAX_SEARCHED_WEIGHTS, Remedy, remedies, searches_thresholds
from td_deep.exact.stability import Prediction, fixed_point, predict
from td_deep.exact.values import state_values

Cause = Literal["triad", "step_size", "secondary_step_size"]
ERRORS = (linear.value_error, linear.bellman_error, linear.projected_bellman_error)


@dataclass(frozen=True)
class Analysis:
    model: FiniteModel
    method: Method
    prediction: Prediction
    cause: Cause | None
    remedies: list[Remedy]
    true_values: Array
    eigenvalues: Array  # of A, by real part
    fixed_point: Array | None
    errors: dict[str, float | None]  # at the fixed point
    monte_carlo_fixed_point: Array
    least_value_error: float

    def to_json(self) -> dict[str, Any]:
        """Plain data. JSON has no infinity, so a number that is not finite becomes None."""
        return _plain(
            asdict(self.prediction)
            | {
                "cause": self.cause,
                "true_values": self.true_values,
                "state_weights": update_weights(self.model, self.method.off_policy),
                "eigenvalues": np.column_stack([self.eigenvalues.real, self.eigenvalues.imag]),
                "fixed_point": self.fixed_point,
                **self.errors,
                "monte_carlo_fixed_point": self.monte_carlo_fixed_point,
                "least_value_error": self.least_value_error,
                "remedies": [asdict(remedy) for remedy in self.remedies],
            }
        )

    def explain(self) -> str:
        if self.prediction.stable:
            return "\n\n".join(textwrap.fill(text, 100) for text in (self._verdict(), self._accuracy()))
        paragraphs = [textwrap.fill(text, 100) for text in (self._verdict(), self._why())]
        return "\n\n".join([*paragraphs, self._advice()])

    def _verdict(self) -> str:
        rate, method = self.prediction.growth_rate, self.method
        if rate == 0 and self.prediction.stable:
            return "Stable. Some values neither grow nor shrink, and depend on where they start (radius 1)."
        if rate == 0:
            return "Diverges. The expected update has no fixed point, so the values drift steadily."
        unit = "target period" if method.period > 1 else "update"
        updates = math.log(10) / abs(rate)
        pace = f"every {updates:,.0f} updates" if updates >= 1.5 else "or more at each update"
        if method.vanishing:
            pace += " at the first step size, and more slowly as it shrinks"
        trend = "Diverges. The values grow" if rate > 0 else "Stable. The distance to the fixed point shrinks"
        return f"{trend} tenfold {pace} (spectral radius {self.prediction.spectral_radius:.9g} per {unit})."

    def _accuracy(self) -> str:
        caveat = "This holds for the expected update; sampling adds noise, which can need a smaller step."
        if self.fixed_point is None:
            return caveat
        return (
            f"At the fixed point the RMS value error is {self.errors['value_error']:.4g}; the least that "
            f"these features allow is {self.least_value_error:.4g}. {caveat}"
        )

    def _why(self) -> str:
        if self.cause == "step_size":
            return "The cause is only too large a step size: with small enough steps it is stable."
        if self.cause == "secondary_step_size":
            return "The cause is that the second weight vector learns too slowly to correct the first."
        weighting = "off-policy state weights"
        if not self.method.off_policy:
            weighting = "a time limit, which skews the state weights as off-policy data would"
        return (
            f"The cause is the deadly triad: shared features, bootstrapping and {weighting}. The smallest "
            f"real part of an eigenvalue of A is {self.eigenvalues[0].real:.4g}, and it diverges even as "
            "the step size shrinks to zero."
        )

    def _advice(self) -> str:
        working = [remedy for remedy in self.remedies if remedy.overrides]
        lines = ["Any one of these changes makes the expected update stable:"] if working else []
        for remedy in working:
            threshold = "" if remedy.threshold is None else f" (the threshold is {remedy.threshold:.6g})"
            lines.append(f"  {remedy.overrides:<34} {remedy.change}{threshold}")
        if failing := [remedy.change for remedy in self.remedies if not remedy.overrides]:
            lines.append(f"Not enough alone: {', '.join(failing)}.")
        if self.model.gamma is not None:
            lines.append("The problem's file sets gamma, so change it there.")
        if not searches_thresholds(self.model, self.method):
            lines.append(f"Above {MAX_SEARCHED_WEIGHTS} weights, only the step size's threshold is sought.")
        return "\n".join(lines)


def analyze(model: FiniteModel, method: Method) -> Analysis:
    true_values = state_values(model, method.gamma)
    prediction, rest = predict(model, method), fixed_point(model, method)
    best = linear.monte_carlo_fixed_point(model, method)
    return Analysis(
        model=model,
        method=method,
        prediction=prediction,
        cause=None if prediction.stable else _cause(model, method),
        remedies=[] if prediction.stable else remedies(model, method),
        true_values=true_values,
        eigenvalues=np.sort_complex(np.linalg.eigvals(linear.linear_system(model, method).a)),
        fixed_point=rest,
        errors={error.__name__: None if rest is None else error(model, method, rest) for error in ERRORS},
        monte_carlo_fixed_point=best,
        least_value_error=linear.value_error(model, method, best),
    )


def _cause(model: FiniteModel, method: Method) -> Cause:
    if predict(model, replace(method, vanishing=True)).stable:
        return "step_size"
    return "secondary_step_size" if method.has_secondary else "triad"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
