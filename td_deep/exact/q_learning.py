"""Linear Q-learning under a fixed policy. Its expected update is linear while no greedy action changes."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import samples
from td_deep.exact.chain import CACHED, update_weights
from td_deep.exact.method import Method
from td_deep.exact.moments import period_rate
from td_deep.exact.stability import value_space

MOST_LEAPS = 500
FAR = 1e6  # times the values' scale
SETTLED = 36  # doublings of a leap, over which the greedy actions have stayed the same
DIRECTIONS = 6


class Course(NamedTuple):
    """Where expected updates lead."""

    end: Literal["settles", "escapes", "unknown"]
    greedy: Array  # [S], at the end
    rate: float  # with those actions held greedy
    values: Array  # [S, A], at the end


def has_certificate(model: FiniteModel, method: Method) -> bool:
    """Whether small steps converge from any start, as the data outweighs any greedy policy's bootstrap.

    This is the condition of Melo, Meyn and Ribeiro (2008), whose worst policies always take one action.
    """
    x, d = value_space(model, method.tabular).features, update_weights(model, method.off_policy)
    taken = d[:, None] * samples.acting_policy(model, method.off_policy)
    margins = taken.T - method.gamma**2 * np.tensordot(taken, model.transitions)
    return bool(np.linalg.eigvalsh((x.T * margins[:, None]) @ x).min(initial=1) + method.ridge > 0)


@lru_cache(CACHED)
def course(model: FiniteModel, method: Method) -> Course:
    """From the run's initial weights."""
    return _Field(model, method).follow(np.tile(value_space(model, method.tabular).start, model.actions), 1)


def escape(model: FiniteModel, method: Method) -> Course | None:
    """From some start so far out that rewards do not count, if one is found that keeps growing."""
    field = _Field(model, method)
    high = np.tile(np.linalg.lstsq(field.x, np.ones(model.states))[0], model.actions)
    starts = [high, -high, *np.random.default_rng(0).normal(size=(DIRECTIONS - 2, len(high)))]
    courses = (field.follow(start, 0) for start in starts)
    return next((found for found in courses if found.end == "escapes"), None)


class _Field:
    """The expected update of z = (weights, target weights, 1)."""

    def __init__(self, model: FiniteModel, method: Method) -> None:
        self.model, self.method = model, method
        self.x = value_space(model, method.tabular).features
        self.size = samples.weight_count(model, method)
        taken = update_weights(model, method.off_policy)[:, None] * samples.acting_policy(
            model, method.off_policy
        )
        pairs = np.kron(np.eye(model.actions), self.x)  # rows by action, then by state
        weighted = pairs.T * taken.T.ravel()
        self.curvature = weighted @ pairs + method.ridge * np.eye(self.size)
        self.reach = method.gamma * weighted @ model.transitions.swapaxes(0, 1).reshape(-1, model.states)
        self.paid = weighted @ np.einsum("sat,sat->as", model.transitions, model.rewards).ravel()
        self.bootstraps = pairs.reshape(model.actions, model.states, -1)
        self.move = np.eye(2 * self.size + 1)
        self.move[:-1, :-1] = np.kron([[1, 0], [method.tau, 1 - method.tau]], np.eye(self.size))
        self.powers: dict[bytes, list[Array]] = {}

    def update(self, greedy: Array) -> Array:
        matrix = np.eye(2 * self.size + 1)
        bootstrap = self.reach @ self.bootstraps[greedy, np.arange(len(greedy))]
        matrix[: self.size] += self.method.lr * np.column_stack([-self.curvature, bootstrap, self.paid])
        return matrix

    def rate(self, greedy: Array) -> float:
        return float(period_rate(self.update(greedy)[:-1, :-1], self.move[:-1, :-1], self.method.period))

    def leap(self, greedy: Array, doublings: int) -> Array:
        """2 ** doublings target periods."""
        powers = self.powers.setdefault(greedy.tobytes(), [])
        if not powers:
            powers.append(self.move @ np.linalg.matrix_power(self.update(greedy), self.method.period))
        while len(powers) <= doublings:
            powers.append(powers[-1] @ powers[-1])
        return powers[doublings]

    def values(self, z: Array) -> Array:
        return self.x @ z[self.size : -1].reshape(self.model.actions, -1).T

    def follow(self, weights: Array, rewarded: float) -> Course:
        """In leaps that double while the greedy actions stay, and shrink to find where they change."""
        z = np.concatenate([weights, weights, [rewarded]])
        values = self.values(z)
        scale = max(np.abs(values).max(), rewarded * np.abs(self.model.rewards).max())
        pace = min(self.method.lr * self.method.period * np.abs(self.curvature).sum(1).max(), self.method.tau)
        shortest = int(-np.log2(np.clip(pace, 1e-12, 1)))
        doublings, greedy = shortest, values.argmax(1)
        end: Literal["settles", "escapes", "unknown"] = "unknown"
        for _ in range(MOST_LEAPS):
            ahead = self.leap(greedy, doublings) @ z
            values = self.values(ahead)
            size = np.abs(values).max()
            changes = (values.max(1) - values[np.arange(len(greedy)), greedy] > 1e-9 * size).any()
            if changes and doublings > shortest:
                doublings -= 1
                continue
            z, greedy, doublings = ahead, values.argmax(1) if changes else greedy, doublings + (not changes)
            if not size <= FAR * scale and self.rate(greedy) > 0:
                end = "escapes"
                break
            if doublings > shortest + SETTLED or size * FAR < scale:
                end = "settles"
                break
        return Course(end, greedy, self.rate(greedy), values)
