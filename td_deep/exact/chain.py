"""The Markov chain that a policy makes of a model, and where it spends its time."""

from functools import lru_cache

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel

CACHED = 16  # results kept per function; one can be a matrix of millions of entries
MAX_SQUARINGS = 80


def chain(model: FiniteModel, policy: Array) -> tuple[Array, Array]:
    """P [S, S] and r [S]. Terminal rows and columns of P are zero, so nothing bootstraps from an ending."""
    moves = np.einsum("sa,sat->st", policy, model.transitions) * ~model.terminal
    return moves, np.einsum("sa,sat,sat->s", policy, model.transitions, model.rewards)


def geometric_sum(matrix: Array, terms: int | None, right: Array) -> Array:
    """Σ matrix^k · right, for k below `terms`; None is the whole series."""
    size = len(matrix)
    if terms is None:
        try:
            return np.linalg.solve(np.eye(size) - matrix, right)
        except np.linalg.LinAlgError:
            raise InputError("gamma: endings are too rare to sum the rewards; set gamma lower") from None
    total = right
    if terms * right.size <= size * size:  # few enough terms that squaring the matrix would cost more
        for _ in range(terms - 1):
            total = right + matrix @ total
        return total
    power = matrix
    for bit in f"{terms:b}"[1:]:
        total, power = total + power @ total, power @ power
        if bit == "1":
            total, power = right + matrix @ total, matrix @ power
    return total


def visits(model: FiniteModel, policy: Array) -> Array:
    """The long-run share of steps taken from each state, restarting at endings and at the time limit."""
    moves, _ = chain(model, policy)
    if model.time_limit is None:
        ending = (policy * (model.transitions @ model.terminal)).sum(1)
        counts = model.start @ _long_run(moves + np.outer(ending, model.start))
    else:
        counts = geometric_sum(moves.T, model.time_limit, model.start)
    return counts / counts.sum()


def _long_run(moves: Array) -> Array:
    """The limit of the average of P^k. Staying put half the time removes any period, and keeps the limit.

    Squaring never subtracts, so states that are left for good come out as exactly zero.
    """
    power = (np.eye(len(moves)) + moves) / 2
    for _ in range(MAX_SQUARINGS):
        previous, power = power, power @ power
        power /= power.sum(1, keepdims=True)
        if (np.abs(power - previous) <= 1e-12 * power).all():
            break
    return power


@lru_cache(CACHED)
def update_weights(model: FiniteModel, off_policy: bool) -> Array:
    """d [S]: how often each state is updated."""
    if off_policy and model.state_weights is not None:
        return model.state_weights
    behavior = model.behavior_policy if off_policy else None
    return visits(model, model.target_policy if behavior is None else behavior)
