"""Rates of growth that are known exactly for sampled updates of one step each."""

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import samples
from td_deep.exact.chain import update_weights
from td_deep.exact.dynamics import log_factors
from td_deep.exact.method import Method

MOST_ENTRIES = 1000  # of the moment that is followed; its eigenvalues take a second at this size
MOST_STATES = 64
MOST_CELLS = 20_000_000


def one_weight_rate(model: FiniteModel, method: Method, greedy: Array | None = None) -> float | None:
    """The almost-sure rate where each update multiplies one weight by a number: the mean of its log."""
    if not (method.one_step and method.batch == 1 and samples.state_size(model, method) == 1):
        return None
    steps, chances = samples.transitions(model, method.off_policy)
    left, right = samples.terms(model, method, steps, greedy)
    logs = log_factors(method.lr * (method.ridge - (left * right).ravel()))
    return float((update_weights(model, method.off_policy)[steps.state] * chances) @ logs)


def moment_rate(model: FiniteModel, method: Method, order: int) -> float | None:
    """Of the mean (order 1) or the root mean square (2); None where it has no form of a usable size.

    Along a trajectory, the moment is followed jointly with the chain's state (Hu and Syed 2019).
    """
    assert method.batch is not None
    independent, size = samples.independent(model, method), samples.state_size(model, method) ** order
    steps, chances = samples.transitions(model, method.off_policy)
    weights = update_weights(model, method.off_policy)
    visited = 1 if independent else int(np.count_nonzero(weights))
    memoryless = independent or (method.batch == 1 and model.time_limit is None)
    if not (method.one_step and memoryless and 0 < visited * size <= MOST_ENTRIES):
        return None
    if len(chances) * samples.state_size(model, method) ** 2 > MOST_CELLS or visited > MOST_STATES:
        return None
    left, right = samples.terms(model, method, steps, None)
    updates = samples.shrinkage(model, method) + method.lr * left.mT @ right

    def moment(shares: Array, matrices: Array) -> Array:
        return np.tensordot(shares, matrices, 1) if order == 1 else mean_kronecker(shares, matrices)

    def raised(matrix: Array) -> Array:
        return matrix if order == 1 else np.kron(matrix, matrix)

    if independent:
        shares = weights[steps.state] * chances
        averaged = raised(np.tensordot(shares, updates, 1))
        operator = averaged + (moment(shares, updates) - averaged) / method.batch
    else:
        arrives = np.where(model.terminal[:, None], model.start, np.eye(model.states))[steps.successor]
        states = np.flatnonzero(weights)
        leaves = [steps.state == state for state in states]
        operator = np.block(
            [[moment(chances[own] * arrives[own, to], updates[own]) for own in leaves] for to in states]
        )
    move = np.kron(np.eye(visited), raised(samples.target_move(model, method)))
    rate = float(period_rate(operator, move, method.period)) / order
    return None if np.isnan(rate) else rate


def mean_kronecker(shares: Array, matrices: Array) -> Array:
    """Σ share · M ⊗ M."""
    size, flat = matrices.shape[-1], matrices.reshape(len(matrices), -1)
    return ((flat.T * shares) @ flat).reshape([size] * 4).swapaxes(1, 2).reshape(size**2, -1)


def period_rate(update: Array, move: Array, period: int) -> Array:
    """The growth per update of `period` updates [..., N, N] followed by `move`."""
    power, logs = update, np.zeros(update.shape[:-2])
    for bit in f"{period:b}"[1:]:
        power, scales = normalized(power @ power @ update if bit == "1" else power @ power)
        logs = 2 * logs + scales
    return (logs + log_radius(move @ power)) / period


def normalized(matrices: Array) -> tuple[Array, Array]:
    """Scaled to a norm of 1, so that no product overflows; and the logs of their norms."""
    norms = np.sqrt(np.einsum("...ij,...ij->...", matrices, matrices)) + 1e-300
    return matrices / norms[..., None, None], np.log(norms)


def log_radius(matrices: Array) -> Array:
    if not np.isfinite(matrices).all():
        return np.full(matrices.shape[:-2], np.nan)
    return np.log(np.abs(np.linalg.eigvals(matrices)).max(-1) + 1e-300)
