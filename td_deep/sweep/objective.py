"""The one number that a condition gives to another sweeper, such as Optuna's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from omegaconf import DictConfig

from td_deep.core.errors import InputError
from td_deep.metrics.catalog import metric
from td_deep.results.records import SHARES
from td_deep.sweep.hydra_settings import written

if TYPE_CHECKING:
    from td_deep.results.results import Results

DIRECTION = "hydra.sweeper.direction"
OF_DIVERGENCE = "1_divergence"  # the group of metrics that still mean something after a run has diverged


def worse_for(name: str, hydra: DictConfig) -> int:
    """+1 where larger is worse. For a rule's own metric, the sweeper's direction says."""
    direction = written(hydra, "sweeper.direction")
    aim = {"minimize": 1, "maximize": -1}.get(getattr(direction, "name", str(direction)))
    is_typed = any(word.lstrip("+").startswith(f"{DIRECTION}=") for word in written(hydra, "overrides.hydra"))
    if aim == 1 and metric(name).scale == "return" and not is_typed:
        raise InputError(f"{DIRECTION}: is minimize, which seeks the lowest {name}; set {DIRECTION}=maximize")
    return metric(name).worse or aim or 1


def require_measured(name: str, config: Mapping[str, Any]) -> None:
    """Or every trial would get the worst score."""
    if name in SHARES or metric(name).group != "2_performance":
        return
    from td_deep.runner.building import Builder

    made = Builder().build(config)
    task, monitor, looks = made.task, made.run.monitor, made.timetable.snapshots > 0
    measured = {
        "value_error": monitor.truth is not None,
        "episode_return": monitor.has_returns,
        "greedy_return": made.run.evaluator is not None,
        "held_out_td_error": looks and task.held_out is not None,
        "fitted_q_value": looks and made.settings.rule.control and not task.environment.steppable,
    }
    if not measured.get(name, True):
        others = ["peak_ratio", *SHARES, *filter(measured.get, measured)]
        raise InputError(f"metric: these runs have no {name}; they have {', '.join(others)}")


def objective(results: "Results", name: str, worse: int | None = None) -> float:
    """A share of the seeds, or their median. It is never NaN, which a sweeper cannot rank.

    A run that diverged has the worst score, whatever it had earned before. So does one with no score.
    """
    summary, runs = results.summary().iloc[0], results.ranked
    if summary["failed"]:
        raise RuntimeError(runs["error"].max())
    if name in SHARES:
        return float(summary[name])
    if name == "diverged_at":  # a run that never passed the threshold lasts longest
        return float(np.median(runs[name].fillna(np.inf)))
    lost = runs[name].isna()
    if metric(name).group != OF_DIVERGENCE:
        lost |= (runs["verdict"] == "diverged") | (runs["outcome"] == "out_of_range")
    worst = np.inf * (worse or metric(name).worse or 1)
    with np.errstate(invalid="ignore"):
        middle = float(np.median(runs[name].mask(lost, worst)))
    return worst if np.isnan(middle) else middle
