"""Order execution: sell an inventory before a deadline."""

from dataclasses import dataclass

import numpy as np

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

    def __post_init__(self) -> None:
        check_size("problem=execution", self.inventory * self.deadline + 1, self.max_order + 1)

    def model(self) -> FiniteModel:
        end = self.inventory * self.deadline
        held, time_left = (part + 1 for part in np.divmod(np.arange(end + 1)[:, None], self.deadline))
        orders = np.arange(self.max_order + 1)
        sold = np.minimum(orders, held)
        kept = held - sold
        liquidated = np.where(time_left == 1, kept, 0)
        successors = np.where(kept > liquidated, (kept - 1) * self.deadline + time_left - 2, end)
        return FiniteModel.build(
            np.eye(end + 1)[successors],
            self._proceeds(sold) + self._proceeds(liquidated) - self.penalty * kept**2,
            terminal=[end],
            features=self._features(held, time_left) * (held <= self.inventory),
            target_policy=orders == np.ceil(held / time_left).clip(max=self.max_order),
            reward_noise=self.price_noise * (sold + liquidated),
            time_limit=self.cutoff,
        )

    def _proceeds(self, units: Array) -> Array:
        return units * (self.price - self.fee) - self.impact * units**2

    def _features(self, held: Array, time_left: Array) -> Array:
        """At an even pace, revenue goes as q, impact as q² / t and the penalty as q² t."""
        share, time = held / self.inventory, time_left / self.deadline
        return np.hstack([np.ones_like(share), share, time, share**2 / time_left, share**2 * time])
