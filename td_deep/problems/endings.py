"""Whether episodes end, without which undiscounted values are not defined."""

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel


def steps_to_end(model: FiniteModel, policy: Array) -> Array:
    """The fewest steps in which each state can reach an ending. At γ = 1, every state must be able to."""
    possible = np.einsum("sa,sat->st", policy, model.transitions) > 0
    steps = np.where(model.terminal, 0, np.inf)
    frontier, count = model.terminal, 0
    while frontier.any():
        count += 1
        frontier = possible[:, frontier].any(1) & np.isinf(steps)
        steps[frontier] = count
    if np.isinf(steps).any():
        raise InputError(f"gamma=1, but state {steps.argmax()} never reaches an ending: set gamma below 1")
    return steps
