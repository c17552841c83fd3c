"""Measure the discount in a loop's targets.

A target network's lag looks just like another discount. So the measure needs the very weights that made the
target, and knows them by their fit: target − reward is then one multiple of the next value in every row.
"""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array

FEWEST_ROWS = 8
TOLERANCE = 1e-4  # relative; two passes over one network may sum in different orders
SHARE = 0.75  # of the rows, which must fit. Double Q-learning and Sarsa may use any action's value
SPREAD = 10  # tolerances, by which the rows must differ for their fit to be no accident
# Noise in a critic's next action, or an entropy term, allows only a rough measure.
ROUGH_GAP, ROUGH_LOOKS = 0.03, 8


class Rows(NamedTuple):
    bootstrap: Array  # target − reward
    error: Array  # that rounding may have put in it
    following: Array  # [rows, choices]

    def fit(self, discount: float) -> Array:
        gaps = abs(self.bootstrap[:, None] - discount * self.following).min(1)
        return gaps <= self.error + TOLERANCE * abs(self.bootstrap)


class Discount:
    def __init__(self, stated: float) -> None:
        self.stated = stated
        self.measured: float | None = None
        self._rows: dict[str, deque[tuple]] = defaultdict(lambda: deque(maxlen=FEWEST_ROWS))
        self._rough: deque[float] = deque(maxlen=ROUGH_LOOKS)

    def measure(self, candidates: dict[str, Rows]) -> None:
        """Each holds the next values under some weights that may have made the targets."""
        pooled = [rows for name, own in candidates.items() if (rows := self._pooled(name, own)) is not None]
        if any(rows.fit(self.stated).mean() >= SHARE for rows in pooled):
            self.measured = self.stated
        else:
            self.measured = next((found for rows in pooled if (found := _exact(rows)) is not None), None)

    def measure_roughly(self, rows: Rows) -> None:
        """Under the loop's own target network. The ratio and the slope must agree, look after look."""
        value = rows.following.max(1)
        if len(value) < FEWEST_ROWS or not value.std() > 0:
            return
        ratios = rows.bootstrap / value
        ratio, slope = np.median(ratios), np.cov(value, rows.bootstrap)[0, 1] / value.var(ddof=1)
        gap = abs(ratio - self.stated)
        if gap > ROUGH_GAP and np.median(abs(ratios - ratio)) < gap / 4 and abs(slope - ratio) < gap / 2:
            self._rough.append(float(ratio))
        else:
            self._rough.clear()
        if len(self._rough) == ROUGH_LOOKS and np.ptp(self._rough) < gap / 2:
            self.measured = round(float(np.median(self._rough)), 2)

    def _pooled(self, name: str, rows: Rows) -> Rows | None:
        """Rows whose next value is lost in rounding say nothing. Small batches are put together."""
        telling = TOLERANCE * abs(rows.following).max(1) > rows.error / 10
        rows = Rows(*(field[telling] for field in rows))
        if len(rows.bootstrap) >= FEWEST_ROWS:
            return rows
        (earlier := self._rows[name]).extend(zip(*rows, strict=True))
        return Rows(*map(np.array, zip(*earlier, strict=True))) if len(earlier) == FEWEST_ROWS else None

    @property
    def complaint(self) -> str | None:
        if self.measured in (None, self.stated):
            return None
        return (
            f"The targets discount the next value by {self.measured:.4g}, and the stated discount is "
            f"{self.stated:.4g}. If they sum several rewards on purpose, pass n_steps."
        )


def _exact(rows: Rows) -> float | None:
    largest = np.argsort(-abs(rows.bootstrap))[:FEWEST_ROWS]
    for ratio in (rows.bootstrap[largest, None] / rows.following[largest]).ravel():
        if (fits := rows.fit(ratio)).mean() >= SHARE:
            fitted = rows.bootstrap[fits]
            low, high = np.quantile(fitted, [0.2, 0.8])  # a young replay repeats a few steps many times
            if high - low > SPREAD * (rows.error[fits].max() + TOLERANCE * abs(fitted).max()):
                return float(f"{ratio:.4g}")
    return None
