"""Each of td_deep's own metrics: what it means, its scale, and which way is good. It imports no torch."""

from typing import Literal, NamedTuple

Scale = Literal["share", "log10", "symlog", "return", "linear"]


class Metric(NamedTuple):
    group: str
    scale: Scale
    meaning: str
    worse: int = 0  # +1 where larger is worse, -1 where smaller is
    column: Literal["logged", "evaluated"] | None = None  # in runs.csv: as last logged, or last evaluated


OTHER = Metric("6_other", "linear", "Logged by one of the run's components")
METRICS = {
    "diverged": Metric("1_divergence", "share", "Share of runs now out of range", 1),
    "max_value": Metric("1_divergence", "log10", "Largest |value|", 1, "logged"),
    "value_ratio": Metric("1_divergence", "log10", "Largest |value| over the bound", 1),
    "peak_ratio": Metric("1_divergence", "log10", "Peak |value| so far over the bound", 1),
    "value_error": Metric("2_performance", "log10", "RMS error against the true values", 1, "logged"),
    "episode_return": Metric("2_performance", "return", "Episode return", -1, "logged"),
    "greedy_return": Metric("2_performance", "return", "Return of the greedy policy", -1, "evaluated"),
    "predicted_value": Metric("2_performance", "symlog", "Value predicted at the start of evaluation"),
    "realized_return": Metric("2_performance", "symlog", "Discounted return realized in evaluation", -1),
    "fitted_q_value": Metric(
        "2_performance", "return", "Fitted-Q estimate of the greedy policy's value", -1, "evaluated"
    ),
    "held_out_td_error": Metric(
        "2_performance", "log10", "Mean |TD error| on held-out episodes", 1, "evaluated"
    ),
    "td_error": Metric("3_learning", "log10", "Mean |TD error|", 1),
    "gradient_norm": Metric("3_learning", "log10", "Norm of the update's direction"),
    "weight_norm": Metric("3_learning", "log10", "Norm of the weights"),
    "target_gap": Metric("3_learning", "log10", "Gap between online and target values"),
    "epsilon": Metric("3_learning", "linear", "Exploration rate"),
    "kernel_eigenvalue": Metric("4_network", "symlog", "Top eigenvalue of the TD update's tangent kernel"),
    "coadaptation": Metric("4_network", "symlog", "Dot product of features across a backup"),
    "effective_rank": Metric("4_network", "linear", "Effective rank of the features"),
    "dead_units": Metric("4_network", "linear", "Share of dead units"),
    "values": Metric("5_values", "symlog", "Value of one state"),
    "growth_rate": Metric("1_divergence", "linear", "Slope of ln(largest |value|) per update", 1),
    "diverged_at": Metric("1_divergence", "linear", "First step above the threshold", -1),
}
LOGGED, EVALUATED = (
    tuple(name for name, about in METRICS.items() if about.column == kind) for kind in ("logged", "evaluated")
)
IN_EVERY_ROW = (*LOGGED, "greedy_return")  # of runs.csv, whether a run has them or not
FORECAST = ("forecast_at", "forecast_low", "forecast_high")
RETURNS = ("greedy_return", "episode_return")  # in the units of `random_return`, the more telling first
SCORES = {
    "greedy_return": "greedy return",
    "episode_return": "episode return",
    "fitted_q_value": "fitted Q",
    "value_error": "value error",
}


def metric(name: str) -> Metric:
    """A name that is not listed is a component's own."""
    return METRICS.get(name, OTHER)
