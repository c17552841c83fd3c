"""How good a run is, where all that is known of its problem is a dataset."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.rules.learner import take
from td_deep.agent.step import Agent, AgentState
from td_deep.core.model import Array
from td_deep.inputs.dataset import Dataset

MOST_ROWS = 10_000  # evenly spaced ones stand in for more
MOST_STARTS = 1_000
NEIGHBORS = 5
MOST_DIMENSIONS = 16  # observations with more are projected at random
APART = 1e6  # how far discrete actions, and numbered states, lie from each other
TOLERANCE, MOST_SWEEPS = 1e-4, 10_000


def _spaced(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


class Rows(NamedTuple):
    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor

    @classmethod
    def of(cls, data: Dataset, example: Tensor, dtype: torch.dtype) -> Self:
        rows = _spaced(len(data.rewards), MOST_ROWS)
        seen, following = (
            torch.tensor(column[rows]).to(example.dtype).reshape(-1, *example.shape)
            for column in (data.observations, data.next_observations)
        )
        action = torch.tensor(data.actions[rows], dtype=dtype if data.actions.ndim > 1 else None)
        reward = torch.tensor(data.rewards[rows], dtype=dtype)
        return cls(seen, action, reward, following, torch.tensor(data.terminated[rows]))


def mean_td_error(agent: Agent, state: AgentState, rows: Rows) -> Tensor:
    """|r + γ v(s′) − v| over one step, where a control rule's v(s′) is that of its greedy action."""
    continuous = agent.network.reads_action
    values = agent.values(state, rows.observation, rows.action if continuous else None)
    onward = torch.where(rows.terminated, 0, agent.values(state, rows.next_observation).amax(-1))
    return (
        (rows.reward + agent.gamma * onward - take(values, None if continuous else rows.action)).abs().mean()
    )


@dataclass(frozen=True, eq=False)
class FittedQ:
    """Fitted Q evaluation, with the mean of the nearest logged steps as its regressor.

    A mean cannot diverge, and shares nothing with the run's network, of which only the actions are used.
    """

    rows: Rows
    starts: Tensor  # first observations of episodes
    numbered: bool  # observations are numbers of states, so that none is nearer than another

    @classmethod
    def of(cls, data: Dataset, example: Tensor, dtype: torch.dtype, numbered: bool) -> Self:
        first = data.observations[np.roll(data.terminated | data.truncated, 1)]
        starts = torch.tensor(first[_spaced(len(first), MOST_STARTS)]).to(example.dtype)
        return cls(Rows.of(data, example, dtype), starts.reshape(-1, *example.shape), numbered)

    @functools.cached_property
    def asked(self) -> Tensor:
        """The observations at which the policy must be known: each row's successor, then the starts."""
        return torch.cat([self.rows.next_observation, self.starts])

    def value(self, actions: Array, gamma: float, longest: int) -> float:
        """The policy's mean discounted return from the starts, given its `actions` at `asked`."""
        from scipy.sparse import csr_array

        if not np.isfinite(actions).all():
            return math.nan
        tree, pooling = self._sites
        distances, sites = tree.query(self._points(self.asked.numpy(), actions), [*range(1, NEIGHBORS + 1)])
        # A step that was logged just so needs no neighbors, and one with another action is none.
        near = (distances <= np.where(distances[:, :1] == 0, 0, distances[:, :1] + APART / 2)) & (
            sites < tree.n
        )
        weights = (near / near.sum(1, keepdims=True))[near]
        means = csr_array((weights, (near.nonzero()[0], sites[near])), (len(near), tree.n))
        count, discount = len(self.rows.reward), gamma * ~self.rows.terminated.numpy()
        values, rewards = np.zeros(len(near)), self.rows.reward.double().numpy()
        for _ in range(longest if gamma == 1 else MOST_SWEEPS):
            values, before = means @ (pooling @ (rewards + discount * values[:count])), values
            if np.abs(values - before).max() <= TOLERANCE * max(1 - gamma, 0.01) * np.abs(values).max():
                break
        return float(values[count:].mean())

    @functools.cached_property
    def _sites(self) -> tuple[Any, Any]:
        """The distinct pairs of observation and action, and the matrix that averages each one's rows."""
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        points = self._points(self.rows.observation.numpy(), self.rows.action.numpy())
        sites, of_row, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
        return KDTree(sites), csr_array((1 / counts[of_row], (of_row, np.arange(len(points)))))

    def _points(self, observations: Array, actions: Array) -> Array:
        seen = _flat(observations) * APART if self.numbered else _flat(observations) / self._spreads[0]
        if seen.shape[1] > MOST_DIMENSIONS:
            seen = (
                seen
                @ np.random.default_rng(0).normal(size=(seen.shape[1], MOST_DIMENSIONS))
                / MOST_DIMENSIONS**0.5
            )
        return np.hstack(
            [seen, _flat(actions) / self._spreads[1] if actions.ndim > 1 else _flat(actions) * APART]
        )

    @functools.cached_property
    def _spreads(self) -> list[Array]:
        spreads = (_flat(column.numpy()).std(0) for column in (self.rows.observation, self.rows.action))
        return [np.where(spread > 0, spread, 1) for spread in spreads]


def _flat(rows: Array) -> Array:
    return rows.reshape(len(rows), -1).astype(float)
