"""Why a loss rises. The loss alone cannot say, since it grows with the values whether or not they should."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from td_deep.metrics.verdicts import NETWORK_PEAK
from td_deep.results.digits import number, step_number
from td_deep.results.records import BLEW_UP, Series
from td_deep.tools.watcher.findings import Finding

PARTS = 8
RISE = 1.5  # of the last part's median, over the lowest before it


def trend(row: Mapping[str, Any], curves: Series) -> Finding:
    """`row` is the run's, as in runs.csv."""
    size, bound = number(row["max_value"]), number(row["bound"])
    ratio = curves.values["value_ratio"][0, -1]
    if row["outcome"] in BLEW_UP:
        peak = row["peak_ratio"]
        then = f"reached {number(peak)} times the bound" if math.isfinite(peak) else "overflowed"
        name = "runaway"
        message = (
            f"The values ran away: they passed the threshold at step "
            f"{step_number(row['diverged_at'])}, and {then}."
        )
    elif row["verdict"] == "growing":
        name = "runaway"
        message = (
            f"The values are running away: at {size}, they are far past the bound of {bound}, and rising."
        )
    elif (rise := _rise(curves, "td_error")) is None:
        name, message = "unknown", "There are too few TD errors to show a trend."
    elif rise < RISE:
        name, message = "not_rising", "The TD error is not rising."
    elif ratio > NETWORK_PEAK:
        name = "overshooting"
        message = (
            f"The TD error has risen {number(rise)}-fold, and values of {size} exceed the bound of {bound}. "
            "They overestimate, and may come back or run away."
        )
    elif (_rise(curves, "max_value") or 0) >= RISE:
        name = "climbing"
        message = (
            f"The TD error has risen {number(rise)}-fold, as the values climbed to {size}. "
            f"The rewards allow {bound}, so this is no sign of divergence so far."
        )
    else:
        name = "level_values"
        message = (
            f"The TD error has risen {number(rise)}-fold, but the values are level and within the bound of "
            f"{bound}. Look for a change in the data."
        )
    return Finding(name, row["steps"], message)


def _rise(curves: Series, name: str) -> float | None:
    values = curves.values.get(name, np.full((1, len(curves.points)), np.nan))[0]
    steps, values = curves.points[np.isfinite(values)], values[np.isfinite(values)]
    if len(values) < 2 * PARTS:
        return None
    parts = np.split(values, np.searchsorted(steps, np.linspace(steps[0], steps[-1], PARTS + 1)[1:-1]))
    *earlier, last = (float(np.median(part)) for part in parts if len(part))
    return last / min((level for level in earlier if level > 0), default=math.inf)
