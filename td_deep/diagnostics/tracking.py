"""What is followed at every update, so that no verdict depends on how often a run is logged."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

BINS = 64


class Track(NamedTuple):
    """A magnitude is the largest |value| in view."""

    initial: Tensor
    bound: Tensor
    magnitude: Tensor  # the latest; infinite after an overflow
    peak: Tensor
    crossed_at: Tensor  # the first step above the threshold; -1 before
    history: Tensor  # [BINS], the largest finite magnitude in each equal part of the run; -1 where none
    history_updates: Tensor  # [BINS], the update count at that part's last finite magnitude

    @classmethod
    def begin(cls, magnitude: Tensor, allowed: Tensor, zero: Tensor) -> Self:
        bound = allowed.maximum(magnitude).clamp(min=1)
        return cls(
            magnitude,
            bound,
            magnitude,
            magnitude,
            zero - 1,
            magnitude.new_full((BINS,), -1),
            zero.new_zeros(BINS),
        )

    def widen(self, initial: Tensor) -> Self:
        """Count more of the initial values toward the bound."""
        return self._replace(initial=self.initial.maximum(initial), bound=self.bound.maximum(initial))

    def observe(self, magnitude: Tensor, factor: Tensor, step: Tensor, updates: Tensor, part: Tensor) -> Self:
        magnitude = torch.where(magnitude.isnan(), torch.inf, magnitude)
        crosses = (self.crossed_at < 0) & (magnitude > factor * self.bound)
        here = (torch.arange(BINS, device=part.device) == part) & (magnitude < torch.inf)
        return self._replace(
            magnitude=magnitude,
            peak=self.peak.maximum(magnitude),
            crossed_at=torch.where(crosses, step, self.crossed_at),
            history=torch.where(here, self.history.maximum(magnitude), self.history),
            history_updates=torch.where(here, updates, self.history_updates),
        )


class Totals(NamedTuple):
    """Sums over the updates since the last logged point."""

    updates: Tensor
    td_error: Tensor
    gradient_norm: Tensor
