"""What a pack has logged so far."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from td_deep.core.model import Array
from td_deep.results.records import Series


class Logbook:
    def __init__(self) -> None:
        self.points: list[int] = []
        self.values: dict[str, list[Array]] = defaultdict(list)

    def add(self, step: int, metrics: Mapping[str, Tensor]) -> None:
        self.points.append(step)
        for name, values in metrics.items():
            self.values[name].append(values.numpy(force=True).copy())

    def series(self) -> Series:
        return Series(
            np.array(self.points, np.int64), {name: np.stack(each, 1) for name, each in self.values.items()}
        )

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        series = self.series()
        return {prefix: series.points} | {
            f"{prefix}/{name}": values for name, values in series.values.items()
        }

    def restore(self, arrays: Mapping[str, Array], prefix: str) -> None:
        self.points = arrays[prefix].tolist()
        for key, values in arrays.items():
            if key.startswith(f"{prefix}/"):
                self.values[key.removeprefix(f"{prefix}/")] = list(values.swapaxes(0, 1))
