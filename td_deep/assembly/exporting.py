"""Steps as a run stores them, turned back into a dataset's columns in the problem's units."""

import numpy as np
from torch import Tensor

from td_deep.assembly.task import Task, known_of
from td_deep.core.actions import Box
from td_deep.core.model import Array
from td_deep.core.records import Transition


def as_columns(steps: Transition, envs: Array, task: Task) -> dict[str, Array]:
    """`envs` says which environment took each step."""
    space, known, data = task.environment.actions, known_of(task.environment), task.dataset
    columns = {
        name: field.numpy().copy() for name, field in steps._asdict().items() if isinstance(field, Tensor)
    }
    if isinstance(space, Box):
        # In float64, so that reading them gives the stored bits again.
        columns["action"] = (
            space.from_unit(steps.action.double()).numpy() if data is None else data.actions.copy()
        )
    else:
        columns["action"] += known.first_action
    if known.first_state:
        columns["observation"] += known.first_state
        columns["next_observation"] += known.first_state
    # Where the chance of an action is not known, a 1 stands in for it, which a reader would believe.
    if isinstance(space, Box) if data is None else data.probabilities is None:
        del columns["probability"]
    return columns | {"episode": _episodes(columns["terminated"] | columns["truncated"], envs)}


def _episodes(stops: Array, envs: Array) -> Array:
    """Numbered in the order in which they begin."""
    firsts = np.empty(len(stops), np.int64)
    for env in np.unique(envs):
        rows = np.flatnonzero(envs == env)
        begins = np.append(True, stops[rows[:-1]])
        firsts[rows] = np.maximum.accumulate(rows * begins)
    return np.unique(firsts, return_inverse=True)[1]
