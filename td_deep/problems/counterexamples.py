"""The classic problems on which TD goes wrong. S&B is Sutton and Barto, second edition."""

from dataclasses import dataclass

import numpy as np

from td_deep.core.model import FiniteModel
from td_deep.core.settings import Fraction
from td_deep.problems.base import FiniteProblem


def _one_then_two(ending: float, first_weight: float) -> FiniteModel:
    """Feature 1 leads to feature 2, which ends with probability `ending` and otherwise loops."""
    features = np.array([[1.0], [2.0], [0.0]])
    return FiniteModel.build(
        np.array([[0, 1, 0], [0, 1 - ending, ending], [0, 0, 1]]),
        np.zeros(3),
        terminal=[2],
        start=[1, 0, 0],
        features=features,
        state_weights=[first_weight, 1 - first_weight, 0],
        initial_weights=[1],
        initial_values=features[:, 0],
    )


@dataclass(frozen=True)
class WTo2W(FiniteProblem):
    """S&B section 11.2. Off-policy, each update multiplies w by 1 + α(2γ − 1)."""

    def model(self) -> FiniteModel:
        return _one_then_two(ending=1.0, first_weight=1.0)


@dataclass(frozen=True)
class TsitsiklisVanRoy(FiniteProblem):
    """S&B Example 11.1. Under equal state weights, TD diverges for γ > 5 / (6 − 4 ending)."""

    ending: Fraction = 0.1
    first_weight: Fraction = 0.5

    def model(self) -> FiniteModel:
        return _one_then_two(self.ending, self.first_weight)


@dataclass(frozen=True)
class Baird(FiniteProblem):
    """S&B Figure 11.1. Action 0 (dashed) goes to any of states 0 to 5, and action 1 (solid) to state 6."""

    def model(self) -> FiniteModel:
        transitions = np.zeros((7, 2, 7))
        transitions[:, 0, :6] = 1 / 6
        transitions[:, 1, 6] = 1
        features = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
        weights = np.array([1, 1, 1, 1, 1, 1, 10, 1])
        return FiniteModel.build(
            transitions,
            np.zeros((7, 2)),
            features=features,
            target_policy=np.tile([0, 1], (7, 1)),
            behavior_policy=np.tile([6 / 7, 1 / 7], (7, 1)),
            initial_weights=weights,
            initial_values=features @ weights,
        )


@dataclass(frozen=True)
class Spiral(FiniteProblem):
    """The chain of Tsitsiklis and Van Roy (1997), on which `network=spiral` diverges on-policy."""

    def model(self) -> FiniteModel:
        return FiniteModel.build([[0.5, 0, 0.5], [0.5, 0.5, 0], [0, 0.5, 0.5]], np.zeros(3))


@dataclass(frozen=True)
class Kolter(FiniteProblem):
    """Kolter (2011). The feature nearly fits the true values, yet the TD fixed point has a pole in `p`."""

    p: Fraction = 0.7  # the first state's weight
    epsilon: float = 0.001  # how far the feature is from the true values

    def model(self) -> FiniteModel:
        values = np.array([1, 1.05])
        return FiniteModel.build(
            np.full((2, 2), 0.5),
            values - 0.99 * values.mean(),  # the rewards that give these values at γ = 0.99
            features=[[1.0], [1.05 + self.epsilon]],
            state_weights=[self.p, 1 - self.p],
        )
