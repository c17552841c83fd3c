"""Exact theory for finite problems, in float64. It shares no code with the rules that it checks."""

from td_deep.exact.analysis import Analysis, analyze
from td_deep.exact.chain import update_weights, visits
from td_deep.exact.fates import fate
from td_deep.exact.linear import (
    bellman_error,
    linear_system,
    monte_carlo_fixed_point,
    projected_bellman_error,
    value_error,
)
from td_deep.exact.method import Method
from td_deep.exact.rates import Rates, growth_rates
from td_deep.exact.spiral import spiral_drift
from td_deep.exact.stability import Prediction, fixed_point, predict
from td_deep.exact.values import action_values, state_values

__all__ = [
    "Analysis",
    "Method",
    "Prediction",
    "Rates",
    "action_values",
    "analyze",
    "bellman_error",
    "fate",
    "fixed_point",
    "growth_rates",
    "linear_system",
    "monte_carlo_fixed_point",
    "predict",
    "projected_bellman_error",
    "spiral_drift",
    "state_values",
    "update_weights",
    "value_error",
    "visits",
]
