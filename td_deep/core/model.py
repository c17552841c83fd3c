"""A finite problem, written out in full. Exact theory and the simulator both read it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class FiniteModel:
    """S states, A actions and D features, in float64.

    An episode ends on entering a terminal state, whose value is zero and whose rows are never used.
    """

    transitions: Array  # [S, A, S]
    rewards: Array  # [S, A, S], the mean
    reward_noise: Array  # [S, A], the standard deviation of Gaussian noise around it
    terminal: Array  # [S], bool
    start: Array  # [S]
    features: Array  # [S, D]
    target_policy: Array  # [S, A]
    behavior_policy: Array | None  # [S, A]
    state_weights: Array | None  # [S]; under data=off_policy, updates are drawn by these
    initial_weights: Array  # [D], for network=linear
    initial_values: Array  # [S], for network=tabular
    time_limit: int | None  # steps after which an episode is truncated, keeping its bootstrap
    gamma: float | None  # set only where a user's file fixes it

    @classmethod
    def build(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        terminal: ArrayLike = (),
        start: ArrayLike | None = None,
        features: ArrayLike | None = None,
        target_policy: ArrayLike | None = None,
        behavior_policy: ArrayLike | None = None,
        state_weights: ArrayLike | None = None,
        initial_weights: ArrayLike | None = None,
        initial_values: ArrayLike = 0.0,
        reward_noise: ArrayLike = 0.0,
        time_limit: int | None = None,
        gamma: float | None = None,
    ) -> Self:
        """Fill in defaults. A reward process has transitions [S, S], and rewards [S] or [S, S]."""

        def floats(given: ArrayLike | None, default: ArrayLike = np.nan) -> Array:
            return np.array(default if given is None else given, dtype=np.float64)

        moves, pay = floats(transitions), floats(rewards)
        if moves.ndim == 2:
            moves, pay = moves[:, None], pay[:, None]
        states, actions, _ = moves.shape
        ends = np.isin(np.arange(states), terminal)
        moves[ends] = np.eye(states)[ends, None]
        pay = (pay if pay.ndim == 3 else pay[..., None]) * ~ends[:, None, None]
        inputs = floats(features, np.eye(states))
        weights = None if state_weights is None else floats(state_weights) * ~ends
        return cls(
            transitions=moves,
            rewards=np.broadcast_to(pay, moves.shape),
            reward_noise=np.broadcast_to(floats(reward_noise), (states, actions)),
            terminal=ends,
            start=floats(start, ~ends / np.sum(~ends)),
            features=inputs,
            target_policy=floats(target_policy, np.full((states, actions), 1 / actions)),
            behavior_policy=None if behavior_policy is None else floats(behavior_policy),
            state_weights=None if weights is None else weights / weights.sum(),
            initial_weights=floats(initial_weights, np.zeros(inputs.shape[1])),
            initial_values=floats(initial_values) * ~ends,
            time_limit=time_limit,
            gamma=gamma,
        )

    @property
    def states(self) -> int:
        return self.transitions.shape[0]

    @property
    def actions(self) -> int:
        return self.transitions.shape[1]
