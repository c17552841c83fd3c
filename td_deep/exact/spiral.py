"""The spiral of Tsitsiklis and Van Roy (1997): V(θ) = exp(θ (Q + εI)) V₀, with V₀ summing to zero."""

from dataclasses import replace

import numpy as np

from td_deep.core.model import FiniteModel
from td_deep.exact.linear import linear_system
from td_deep.exact.method import Method

Q = np.array([[1, 0.5, 1.5], [1.5, 1, 0.5], [0.5, 1.5, 1]])


def spiral_drift(model: FiniteModel, method: Method, epsilon: float = 0.05) -> float:
    """The c in dθ/dt = c ‖V‖², for the spiral's chain. The values diverge if it is positive.

    dθ/dt = −((Q + εI) V)ᵀ A V, and by the chain's symmetry every V that sums to zero gives the same c.
    """
    values = np.array([1.0, -1.0, 0.0])
    a = linear_system(model, replace(method, tabular=True)).a
    return float(-((Q + epsilon * np.eye(3)) @ values) @ a @ values / (values @ values))
