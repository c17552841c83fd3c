"""What is followed at every update, so that no verdict depends on how often or how long a run is logged."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from td_deep.core.indexing import put

INTERVALS = 64  # the latest ones, which cover all but the first 2% of a run
STRETCH = 16  # a part lasts a sixteenth of the updates before it


class Interval(NamedTuple):
    """Consecutive updates at which the values were finite. A magnitude is the largest |value| in view."""

    updates: Tensor
    end: Tensor  # the count at its last update
    highest: Tensor  # these three are sums over its updates
    lowest: Tensor
    magnitude: Tensor
    last_magnitude: Tensor


class Track(NamedTuple):
    first_highest: Tensor
    first_lowest: Tensor
    bound: Tensor
    magnitude: Tensor  # the latest; infinite after an overflow
    peak: Tensor
    crossed_at: Tensor  # the first step above the threshold; -1 before
    began_at: Tensor  # the step of the first update
    part: Interval  # under way
    parts: Tensor  # [PARTS, len(Part)], a ring, in which the one under way lags an update behind
    slot: Tensor
    part_ends: Tensor

    @classmethod
    def begin(cls, values: Tensor, allowed: Tensor, zero: Tensor) -> Self:
        magnitude, nothing = values.abs().amax(), zero.double()
        return cls(
            first_highest=values.amax(),
            first_lowest=values.amin(),
            bound=allowed.maximum(magnitude).clamp(min=torch.finfo(values.dtype).tiny),
            magnitude=magnitude,
            peak=magnitude,
            crossed_at=zero - 1,
            began_at=zero,
            part=Interval(*[nothing] * len(Interval._fields)),
            parts=nothing.new_zeros(INTERVALS, len(Interval._fields)),
            slot=zero,
            part_ends=zero,
        )

    def widen(self, allowed: Tensor) -> Self:
        return self._replace(bound=self.bound.maximum(allowed))

    def sizes(self, magnitude: Tensor, factor: Tensor) -> dict[str, Tensor]:
        """What is logged of the largest |value| now in view."""
        magnitude = torch.where(magnitude.isnan() | (self.magnitude == torch.inf), torch.inf, magnitude)
        ratio = magnitude / self.bound
        return {
            "max_value": magnitude,
            "value_ratio": ratio,
            "peak_ratio": self.peak.maximum(magnitude) / self.bound,
            "diverged": (ratio > factor).to(ratio.dtype),
        }

    def observe(
        self, highest: Tensor, lowest: Tensor, factor: Tensor, step: Tensor, updates: Tensor, span: int = 1
    ) -> Self:
        """The values stand for the last `span` updates, where they are not read at each."""
        # What is written is from before this update, so it is right even if the update does not count.
        put(self.parts, self.slot, torch.stack(self.part))
        magnitude = highest.maximum(-lowest)
        finite = magnitude < torch.inf
        opens = finite & (updates > self.part_ends)

        def plus(total: Tensor, term: Tensor | int) -> Tensor:
            term = term if span == 1 else span * term
            return torch.where(finite, torch.where(opens, 0, total) + term, total)

        part = Interval(
            updates=plus(self.part.updates, 1),
            end=torch.where(finite, updates.double(), self.part.end),
            highest=plus(self.part.highest, highest),
            lowest=plus(self.part.lowest, lowest),
            magnitude=plus(self.part.magnitude, magnitude),
            last_magnitude=torch.where(finite, magnitude, self.part.last_magnitude),
        )
        magnitude = torch.where(finite, magnitude, torch.inf)
        peak = self.peak.maximum(magnitude)
        first_crossing = torch.where(self.crossed_at < 0, step, self.crossed_at)
        return self._replace(
            magnitude=magnitude,
            peak=peak,
            crossed_at=torch.where(peak > factor * self.bound, first_crossing, -1),  # the bound may widen
            began_at=torch.where(updates == 1, step, self.began_at),
            part=part,
            slot=(self.slot + opens) % INTERVALS,
            part_ends=torch.where(opens, updates + updates // STRETCH, self.part_ends),
        )


class Totals(NamedTuple):
    """Sums over the updates since the last logged point."""

    updates: Tensor
    sums: dict[str, Tensor]
