"""A metric as a score: which way is better, and the scale on which it is averaged."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.metrics.catalog import EVALUATED, SCORES, metric
from td_deep.results.curves import gather
from td_deep.results.packs import BY_STEP
from td_deep.results.results import Results
from td_deep.results.statistics import Interval, mean_interval
from td_deep.results.summary import MEDIANS, own_metrics

TASK_KEYS = ("problem", "problem.id", "problem.path", "problem.seed", "replay.path")  # each has its own units
UNITLESS = ("diverged", "value_ratio", "peak_ratio")
_DIRECTIONS = {"min": 1, "max": -1}
_TITLES = {
    "peak_ratio": "peak |value| / bound",
    "value_ratio": "|value| / bound",
    "max_value": "largest |value|",
}


class Score(NamedTuple):
    name: str
    worse: int  # +1 where larger is worse, -1 where smaller is, and 0 where that is not known

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name.replace("_", " "))

    @property
    def log(self) -> bool:
        """A magnitude, which spans powers of ten."""
        return metric(self.name).scale == "log10"

    def scaled(self, values: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log10(values) if self.log else values

    def gaps(self, first: ArrayLike, second: ArrayLike) -> Array:
        """On its scale. Two runs that both overflowed, or both reached zero, do not differ."""
        ours, theirs = (self.scaled(np.asarray(values, float)) for values in (first, second))
        with np.errstate(invalid="ignore"):
            return np.where(ours == theirs, 0, ours - theirs)

    def mean(self, scaled: ArrayLike) -> tuple[float, Interval]:
        """Taken back from its scale: for a magnitude, the geometric mean."""
        values = np.asarray(scaled, float)
        with np.errstate(invalid="ignore", over="ignore"):
            found = np.array([values.mean(), *mean_interval(values)])
            middle, low, high = 10**found if self.log else found
        return middle, (low, high)

    def of(self, results: Results, runs: pd.DataFrame) -> pd.DataFrame:
        """These rows of `results.ranked`, with their final `score` and their curve's `area` per step."""
        parts = []
        for _, own in runs.groupby("condition", sort=False):
            # One by one, since a run may have had snapshots that the others had not.
            curves = [gather([run], self.name) for run in results.select(own["run_id"])]
            last = [curve[0, -1] if len(points) else np.nan for points, curve in curves]
            areas = [self._area(points, curve[0]) for points, curve in curves]
            parts.append(own.assign(score=own.get(self.name, last), area=areas))
        return pd.concat(parts).dropna(subset="score")

    @staticmethod
    def _area(points: Array, curve: Array) -> float:
        """Each point stands for the steps since the one before."""
        widths = np.diff(points, prepend=0) * ~np.isnan(curve)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(widths > 0, widths * curve, 0).sum() / np.float64(widths.sum())


def score_named(name: str) -> Score:
    return Score(name, metric(name).worse)


def informative(results: Results) -> list[Score]:
    """The final numbers that say something."""
    names = [name for name in MEDIANS if name not in ("growth_rate", "max_value")]
    names += own_metrics(results.runs, results.swept)
    return [score_named(name) for name in names if name == "peak_ratio" or results.is_informative(name)]


def choose_score(results: Results, wanted: str | None, needs_direction: bool = False) -> Score:
    """NAME, NAME:min or NAME:max. By default a return where a policy is learned, and else the value error."""
    runs, known = results.select(), [score.name for score in informative(results)]
    if wanted is None:
        controls = any(run.acts_on_values for run in runs)
        preferred = (*EVALUATED, *["episode_return"] * controls, "value_error", "peak_ratio")
        return score_named(
            next(name for name in preferred if name in known and name in (*SCORES, "peak_ratio"))
        )
    name, _, direction = wanted.partition(":")
    logged = [own for pack in {run.pack for run in runs} for kind in BY_STEP for own in pack.scalars(kind)]
    if name not in {*known, "growth_rate"} and name not in logged:
        raise InputError(
            f"metric: these runs have no {name}; they have {', '.join(sorted({*known, *logged}))}"
        )
    worse = _DIRECTIONS.get(direction, metric(name).worse)
    if direction not in ("", *_DIRECTIONS) or (needs_direction and not worse):
        raise InputError(f"metric: say which way is better, as {name}:min or {name}:max")
    return Score(name, worse)
