"""The expected update of a linear method, b − A w, and the errors of its values."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact.chain import CACHED, chain, geometric_sum, update_weights
from td_deep.exact.method import Method
from td_deep.exact.values import state_values
from td_deep.problems.endings import steps_to_end


class System(NamedTuple):
    a: Array  # [D, D]
    b: Array  # [D]
    c: Array  # [D, D], XᵀDX: the part of A that a target network leaves with the online weights


def features_of(model: FiniteModel, tabular: bool) -> Array:
    """X [S, D], zero on terminal states."""
    return (np.eye(model.states) if tabular else model.features) * ~model.terminal[:, None]


def initial_weights(model: FiniteModel, tabular: bool) -> Array:
    return model.initial_values if tabular else model.initial_weights


def learned_policy(model: FiniteModel, method: Method) -> Array:
    """The policy whose transitions the expected update follows."""
    uncorrected = method.off_policy and not method.ratios and model.state_weights is None
    return model.behavior_policy if uncorrected and model.behavior_policy is not None else model.target_policy


def linear_system(model: FiniteModel, method: Method) -> System:
    """A = XᵀDK(I − γP)X and b = XᵀDKr, where K = Σ (γλP)^k for k below n. Ridge is not included."""
    return _linear_system(model, replace(method.untimed(), ridge=0.0))


@lru_cache(CACHED)
def _linear_system(model: FiniteModel, method: Method) -> System:
    x, d = features_of(model, method.tabular), update_weights(model, method.off_policy)
    gamma, lam, policy = method.gamma, method.lam, learned_policy(model, method)
    if gamma == 1:
        steps_to_end(model, policy)
    moves, rewards = chain(model, policy)
    if method.family == "emphatic":
        d = lam * d + (1 - lam) * geometric_sum(gamma * moves.T, None, d)
    errors = np.column_stack([x - gamma * (moves @ x), rewards])  # the TD error is errors · (−w, 1)
    weighted = x.T * d
    both = weighted @ geometric_sum(gamma * lam * moves, method.n, errors)
    if method.family == "residual":
        # The gradient also passes through x′, and one sample supplies both x′ and the error.
        paid = np.einsum("s,sa,sat,sat->t", d, policy, model.transitions, model.rewards)
        on_arrival = np.column_stack([(moves.T * d) @ x - gamma * (d @ moves)[:, None] * x, paid])
        both -= gamma * x.T @ on_arrival
    return System(both[:, :-1], both[:, -1], weighted @ x)


def monte_carlo_fixed_point(model: FiniteModel, method: Method) -> Array:
    """The weights with the least value error; the shortest, if there are several."""
    return _fit(model, method, state_values(model, method.gamma))


def value_error(model: FiniteModel, method: Method, weights: Array) -> float:
    """The RMS of Xw − v. Like the two errors below, it is weighted as the updates are."""
    values = features_of(model, method.tabular) @ weights
    return _rms(model, method, values - state_values(model, method.gamma))


def bellman_error(model: FiniteModel, method: Method, weights: Array) -> float:
    """The RMS of r + γPXw − Xw."""
    return _rms(model, method, _mean_td_errors(model, method, weights))


def projected_bellman_error(model: FiniteModel, method: Method, weights: Array) -> float:
    """The RMS of the part of the Bellman error that the features can represent."""
    fit = _fit(model, method, _mean_td_errors(model, method, weights))
    return _rms(model, method, features_of(model, method.tabular) @ fit)


def _mean_td_errors(model: FiniteModel, method: Method, weights: Array) -> Array:
    moves, rewards = chain(model, model.target_policy)
    values = features_of(model, method.tabular) @ weights
    return rewards + method.gamma * (moves @ values) - values


def _fit(model: FiniteModel, method: Method, targets: Array) -> Array:
    root = np.sqrt(update_weights(model, method.off_policy))
    return np.linalg.lstsq(root[:, None] * features_of(model, method.tabular), root * targets)[0]


def _rms(model: FiniteModel, method: Method, errors: Array) -> float:
    return float(np.sqrt(update_weights(model, method.off_policy) @ errors**2))
