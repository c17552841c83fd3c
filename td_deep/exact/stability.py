"""Whether a linear method's expected update diverges, and where it comes to rest."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact.chain import CACHED
from td_deep.exact.dynamics import ROUNDING, log_factors, modes
from td_deep.exact.linear import System, features_of, initial_weights, linear_system
from td_deep.exact.method import Method

DRIFT = 1e-8  # a steady change of values below this share of a typical update is rounding
NO_LAG = 1e-7  # weights this much slower than their target move as if it were a copy of them
MAX_LOG_FACTOR = 200.0  # beyond this, growth within one target period is too large to compute with


@dataclass(frozen=True)
class Prediction:
    spectral_radius: float  # per update, or per target period
    growth_rate: float  # natural log per update
    stable: bool  # False at radius 1 too, where values drift without a fixed point
    limit_magnitude: float | None  # max |value| at the fixed point reached, if stable


class Space(NamedTuple):
    """The directions of weight space that some value depends on."""

    basis: Array  # [D, R], orthonormal
    features: Array  # [S, R]
    start: Array  # [R]
    value_scale: float


class _Motion(NamedTuple):
    eigenvalues: Array
    scale: float
    rest: Array | None  # [R]


def predict(model: FiniteModel, method: Method) -> Prediction:
    """Of the expected update, at the step size that the run ends with."""
    method = method.after(method.updates)
    with np.errstate(all="ignore"):
        motion, step = None, method.lr * method.period
        if method.has_target and not method.vanishing:
            steps = method.lr * (_curvature(model, method.untimed())[0] + method.ridge)
            if (inner := float(log_factors(steps).max(initial=0))) * method.period > MAX_LOG_FACTOR:
                return Prediction(float(np.exp(inner * method.period)), inner, False, None)
            if steps.max(initial=0) * method.period > NO_LAG * method.tau:
                motion, step = _motion_per_period(model, method), 1.0
        motion = motion or _motion_per_update(model, method.untimed())
        steps = step * motion.eigenvalues
        logs = -steps.real if method.vanishing else log_factors(steps)
        growth = float(logs.max()) if logs.size else 0.0
        if abs(growth) <= ROUNDING * min(step * motion.scale, 1):
            growth = 0.0
        limit = None
        if growth <= 0 and motion.rest is not None:
            limit = float(np.abs(value_space(model, method.tabular).features @ motion.rest).max())
        return Prediction(float(np.exp(growth)), growth / method.period, limit is not None, limit)


def fixed_point(model: FiniteModel, method: Method) -> Array | None:
    """Weights at which the expected update is zero, stable or not; None if the updates can reach none.

    Of several, it is the one that agrees with the initial weights in whatever the updates conserve.
    """
    rest = _motion_per_update(model, method.untimed()).rest
    if rest is None:
        return None
    space = value_space(model, method.tabular)
    unseen = initial_weights(model, method.tabular) - space.basis @ space.start
    return space.basis @ rest + (0 if method.ridge else unseen)


@lru_cache(CACHED)
def value_space(model: FiniteModel, tabular: bool) -> Space:
    x, weights = features_of(model, tabular), initial_weights(model, tabular)
    used = x.any(0)
    basis = np.eye(len(weights))[:, used]
    # Rotate only where features are redundant: eigenvalues are more accurate in the original axes.
    if not tabular and used.any() and (rank := np.linalg.matrix_rank(x[:, used])) < used.sum():
        basis = np.linalg.svd(x, full_matrices=False).Vh[:rank].T
    value_scale = max(np.abs(x @ weights).max(), model.rewards.max(), -model.rewards.min())
    return Space(basis, x @ basis, weights @ basis, value_scale)


@lru_cache(CACHED)
def _reduced_system(model: FiniteModel, method: Method) -> System:
    basis = value_space(model, method.tabular).basis
    a, b, c = linear_system(model, method)
    return System(basis.T @ a @ basis, b @ basis, basis.T @ c @ basis)


@lru_cache(CACHED)
def _curvature(model: FiniteModel, method: Method) -> tuple[Array, Array]:
    return np.linalg.eigh(_reduced_system(model, method).c)


@lru_cache(CACHED)
def _motion_per_update(model: FiniteModel, method: Method) -> _Motion:
    """At step size 1. Gradient-TD moves (w, h): GTD2 takes w along Aᵀh, and TDC along b − Aw − (C − A)ᵀh."""
    space = value_space(model, method.tabular)
    a, b, c = _reduced_system(model, method)
    eye = np.eye(len(b))
    ridge, ratio = method.ridge * eye, method.secondary_ratio
    if not method.has_secondary:
        return _motion(space, a + ridge, b, space.start, c)
    primary, offset = ([ridge, -a.T], 0 * b) if method.family == "gtd2" else ([a + ridge, (c - a).T], b)
    matrix = np.block([primary, [ratio * a, ratio * (c + method.regularization * eye)]])
    return _motion(space, matrix, np.append(offset, ratio * b), np.append(space.start, 0 * b), c)


def _motion_per_period(model: FiniteModel, method: Method) -> _Motion:
    """With the target t held still, K updates add G (b − At − C(w − t)), where G = α Σ (I − αC)^k."""
    space = value_space(model, method.tabular)
    a, b, c = _reduced_system(model, method.untimed())
    eye = np.eye(len(b))
    a, c = a + method.ridge * eye, c + method.ridge * eye
    curvatures, axes = _curvature(model, method.untimed())
    gain = (axes * _gains(curvatures + method.ridge, method.lr, method.period)) @ axes.T
    a, b, c, tau = gain @ a, gain @ b, gain @ c, method.tau
    if tau == 1:
        return _motion(space, a, b, space.start, c)
    matrix = np.block([[c, a - c], [tau * (c - eye), tau * (a - c + eye)]])
    return _motion(space, matrix, np.append(b, tau * b), np.tile(space.start, 2), c)


def _gains(curvatures: Array, lr: float, period: int) -> Array:
    """(1 − (1 − αc)^K) / c, and zero along directions that no update touches."""
    steps = lr * curvatures
    covered = np.where(steps < 1, -np.expm1(period * np.log1p(-steps)), 1 - (1 - steps) ** period)
    return np.where(curvatures > ROUNDING * curvatures.max(initial=0), covered / curvatures, 0)


def _motion(space: Space, matrix: Array, offset: Array, start: Array, c: Array) -> _Motion:
    scale = max(np.abs(matrix).max(initial=0), np.abs(c).max(initial=0))
    eigenvalues, rest, drift = modes(matrix, offset, start, scale)
    size = len(space.start)
    drifts = np.abs(space.features @ drift[:size]).max() > DRIFT * scale * space.value_scale
    return _Motion(eigenvalues, scale, None if drifts else rest[:size])
