"""Order execution: sell an inventory before a deadline."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel
from td_deep.core.settings import Count, NonNegative
from td_deep.inputs.limits import check_size
from td_deep.problems.base import FiniteProblem


@dataclass(frozen=True)
class Execution(FiniteProblem):
    """State (q − 1) · deadline + (t − 1) holds q units with t steps left; the last state is the ending.

    Action a sells a units, or all that are left. Selling k units brings k (price − fee) − impact k², and
    the m units that remain cost penalty m². At the deadline they too are sold, in the same reward, as one
    more order. The target policy sells at an even pace. Episodes start in any state.

    With `cutoff_ends`, the states are repeated for each step of the recording, and the last step ends the
    episode. The features do not tell the copies apart, as a learner cannot see the recorder's clock.
    """

    inventory: Count = 10
    deadline: Count = 10
    max_order: Count = 4
    price: float = 1.0
    fee: NonNegative = 0.05
    impact: NonNegative = 0.05
    penalty: NonNegative = 0.005
    price_noise: NonNegative = 0.1  # the standard deviation of the price of a step's sales
    cutoff: Count | None = None  # the recording stops after this many steps: a truncation
    cutoff_ends: bool = False  # the mistake of logging that as an ending
    observations: Literal["polynomial", "one_hot"] = "polynomial"

    def __post_init__(self) -> None:
        if self.cutoff_ends and self.cutoff is None:
            raise InputError("problem.cutoff_ends: needs problem.cutoff")
        check_size("problem=execution", self._copies * self._positions + 1, self.max_order + 1)

    @property
    def _positions(self) -> int:
        return self.inventory * self.deadline

    @property
    def _copies(self) -> int:
        return self.cutoff if self.cutoff and self.cutoff_ends else 1

    def model(self) -> FiniteModel:
        end = self._copies * self._positions
        states = np.arange(end + 1)
        copy, position = np.divmod(states[:, None], self._positions)
        held, time_left = (part + 1 for part in np.divmod(position, self.deadline))
        orders = np.arange(self.max_order + 1)
        sold = np.minimum(orders, held)
        kept = held - sold
        liquidated = np.where(time_left == 1, kept, 0)
        onward = (copy + self.cutoff_ends) * self._positions + (kept - 1) * self.deadline + time_left - 2
        one_hot = position == np.arange(self._positions)
        features = one_hot if self.observations == "one_hot" else self._polynomial(held, time_left)
        return FiniteModel.build(
            np.eye(end + 1)[np.where(kept > liquidated, onward.clip(max=end), end)],
            self._proceeds(sold) + self._proceeds(liquidated) - self.penalty * kept**2,
            terminal=[end],
            start=(states < self._positions) / self._positions,
            features=features * (states < end)[:, None],
            target_policy=orders == np.ceil(held / time_left).clip(max=self.max_order),
            reward_noise=self.price_noise * (sold + liquidated),
            time_limit=self.cutoff,
        )

    def _proceeds(self, units: Array) -> Array:
        return units * (self.price - self.fee) - self.impact * units**2

    def _polynomial(self, held: Array, time_left: Array) -> Array:
        """At an even pace, revenue goes as q, impact as q² / t and the penalty as q² t."""
        share, time = held / self.inventory, time_left / self.deadline
        return np.hstack([np.ones_like(share), share, time, share**2 / time_left, share**2 * time])
