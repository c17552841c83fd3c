"""Control problems on a grid. Cells are numbered row by row; actions are up, right, down and left."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge

from td_deep.core.model import Array, FiniteModel
from td_deep.core.settings import Count, Fraction
from td_deep.inputs.limits import check_size
from td_deep.problems.base import FiniteProblem
from td_deep.problems.random_mdp import Seed

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def _cells(rows: int, columns: int) -> Array:
    return np.column_stack(np.divmod(np.arange(rows * columns), columns))


def _neighbors(rows: int, columns: int) -> Array:
    """[S, A]: the cell that each move leads to. A move into a wall stays put."""
    return (_cells(rows, columns)[:, None] + MOVES).clip(0, (rows - 1, columns - 1)) @ (columns, 1)


@dataclass(frozen=True)
class Cliff(FiniteProblem):
    """Sutton and Barto's Example 6.6: 4 by 12 cells, with the cliff between cell 36 and the goal, 47."""

    def model(self) -> FiniteModel:
        start, goal = 36, 47
        reached = _neighbors(4, 12)
        falls = (reached > start) & (reached < goal)
        one_hot = np.eye(48)
        return FiniteModel.build(
            one_hot[np.where(falls, start, reached)],
            np.where(falls, -100, -1),
            terminal=np.arange(
                start + 1, goal + 1
            ),  # no one stands on the cliff, so it has no values to learn
            start=one_hot[start],
        )


@dataclass(frozen=True)
class Gridworld(FiniteProblem):
    """An open square with the goal in its last cell. Episodes start in any other cell."""

    size: Annotated[int, Ge(2)] = 5
    slip: Fraction = 0.1  # the chance that a random move replaces the chosen one
    goal_reward: float = 1.0
    observations: Literal["one_hot", "coordinates", "random"] = "one_hot"
    features: Count = 16  # how many, where observations are random
    seed: Seed = 0  # of random observations
    time_limit: Count | None = 100

    def __post_init__(self) -> None:
        check_size("problem=gridworld", self.size**2, len(MOVES), self.features)

    def model(self) -> FiniteModel:
        states = self.size**2
        reached = _neighbors(self.size, self.size)
        intended = np.eye(states)[reached]
        rewards = np.zeros_like(intended)
        rewards[..., -1] = self.goal_reward
        nearer = reached > np.arange(states)[:, None]
        nearer[-1] = True
        return FiniteModel.build(
            (1 - self.slip) * intended + self.slip * intended.mean(1, keepdims=True),
            rewards,
            terminal=[states - 1],
            features=self._observations(),
            target_policy=nearer / nearer.sum(1, keepdims=True),
            behavior_policy=np.full(reached.shape, 1 / len(MOVES)),
            time_limit=self.time_limit,
        )

    def _observations(self) -> Array:
        if self.observations == "coordinates":
            return 2 * _cells(self.size, self.size) / (self.size - 1) - 1
        if self.observations == "random":
            shape = (self.size**2, self.features)
            return np.random.RandomState(self.seed).normal(scale=self.features**-0.5, size=shape)
        return np.eye(self.size**2)
