"""What a pack has logged so far."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from td_deep.core.model import Array
from td_deep.results.records import Series
from td_deep.results.states import Start


class Logbook:
    def __init__(self) -> None:
        self.points: list[int] = []
        self.values: dict[str, list[Array]] = defaultdict(list)

    def add(self, step: int, metrics: Mapping[str, Array]) -> None:
        """A metric is NaN where it is missing: a branch's rule may log others than its parent's."""
        if self.points[-1:] == [step]:  # taken before a checkpoint, and again after it
            self.points.pop()
            for column in self.values.values():
                column.pop()
        for name, values in metrics.items():
            missed = len(self.points) - len(self.values[name])
            self.values[name] += [np.full(values.shape, np.nan, np.float32)] * missed + [values]
        for name in self.values.keys() - metrics.keys():
            if column := self.values[name]:
                column.append(np.full(column[-1].shape, np.nan, np.float32))
            else:
                del self.values[name]
        self.points.append(step)

    def series(self) -> Series:
        return Series(
            np.array(self.points, np.int64), {name: np.stack(each, 1) for name, each in self.values.items()}
        )

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        series = self.series()
        return {prefix: series.points} | {
            f"{prefix}/{name}": values for name, values in series.values.items()
        }

    def restore(self, start: Start, prefix: str) -> None:
        first = start.files[0]
        self.points = first.array(prefix).tolist()
        for key in first.shapes():
            if key.startswith(f"{prefix}/"):
                self.values[key.removeprefix(f"{prefix}/")] = list(start.gather(key).swapaxes(0, 1))
