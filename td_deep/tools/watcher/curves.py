"""A run's logged points. Its length is not known beforehand, so their spacing doubles as it goes on."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from td_deep.results.records import Series

MOST_POINTS = 128


class Point(NamedTuple):
    step: int
    metrics: Mapping[str, Any]
    error_sum: float  # of |TD error| at all looks so far, so that a mean can span points that were dropped
    errors: int


class Curves:
    def __init__(self) -> None:
        self.points: dict[int, Point] = {}  # by the count of earlier updates
        self.spacing = 1  # in updates
        self._error_sum, self._errors = 0.0, 0

    def note_error(self, error: float) -> None:
        self._error_sum, self._errors = self._error_sum + error, self._errors + 1

    def point(self, step: int, metrics: Mapping[str, float]) -> Point:
        return Point(step, metrics, self._error_sum, self._errors)

    def add(self, earlier: int, step: int, metrics: Mapping[str, float]) -> None:
        self.points[earlier] = self.point(step, metrics)
        while len(self.points) > MOST_POINTS:
            self.spacing *= 2
            self.points = {count: point for count, point in self.points.items() if count % self.spacing == 0}

    def series(self, last: Point) -> Series:
        """Of several points at one step, the latest stands."""
        logged, before, error = {}, Point(0, {}, 0.0, 0), math.nan
        for point in {point.step: point for point in [*self.points.values(), last]}.values():
            if point.errors > before.errors:
                error = (point.error_sum - before.error_sum) / (point.errors - before.errors)
            logged[point.step] = {**point.metrics, **({"td_error": error} if point.errors else {})}
            before = point
        return series_of(logged)


def series_of(logged: Mapping[int, Mapping[str, Any]]) -> Series:
    """For a pack of one run. A metric is NaN where it is missing."""
    shapes = {name: np.shape(value) for metrics in logged.values() for name, value in metrics.items()}
    values = {
        name: np.array([[metrics.get(name, missing) for metrics in logged.values()]], float)
        for name, shape in shapes.items()
        for missing in [np.full(shape, np.nan)]
    }
    return Series(np.array(list(logged), np.int64), values)
