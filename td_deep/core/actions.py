"""Continuous actions. Rules see them on [-1, 1]; environments and users see them in the problem's units."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.core.errors import InputError


@dataclass(frozen=True)
class Box:
    """An action is a vector, each of whose numbers lies between its `low` and its `high`."""

    low: Any  # numbers or an array, kept as a flat tuple
    high: Any

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            limits = torch.as_tensor(getattr(self, name), dtype=torch.float64)
            object.__setattr__(self, name, tuple(limits.flatten().tolist()))
        if not self.low or len(self.low) != len(self.high):
            raise InputError("problem: a Box of actions needs as many highs as lows, and at least one")
        for low, high in zip(self.low, self.high, strict=True):
            if not -math.inf < low <= high < math.inf:
                raise InputError(f"problem: continuous actions need finite limits, not {low} to {high}")

    @property
    def size(self) -> int:
        return len(self.low)

    def from_unit(self, unit: Tensor) -> Tensor:
        """Always within the box, whatever a policy gives. NaN becomes the middle."""
        low, high = self._limits(unit)
        inside = torch.where(unit.isnan(), 0, unit).clamp(-1, 1)
        return ((low + high) / 2 + (high - low) / 2 * inside).maximum(low).minimum(high)

    def to_unit(self, action: Tensor) -> Tensor:
        low, high = self._limits(action)
        return (action - (low + high) / 2) / torch.where(high > low, (high - low) / 2, 1)

    def _limits(self, like: Tensor) -> tuple[Tensor, Tensor]:
        # Filled, not copied from the host, which the capture of a CUDA graph would refuse.
        low, high = (
            torch.stack([torch.full((), limit, dtype=like.dtype, device=like.device) for limit in limits])
            for limits in (self.low, self.high)
        )
        return low, high


Actions = int | Box  # a number of choices, or a box


def size_of(actions: Actions) -> int:
    return actions.size if isinstance(actions, Box) else actions
