"""Put a dataset's rows in order, and find where its episodes stop."""

from typing import NamedTuple

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.columns import ColumnLayout

COUNTS = {"first", "last", "episode", "step"}  # the roles that tell episodes apart with no flag for cutoffs


class Episodes(NamedTuple):
    order: Array | slice  # of the file's rows; the flags below are in that order
    terminated: Array
    stops: Array  # the next row, if any, does not follow from this one
    remark: str | None  # for the user, where cutoffs were not to be seen


def find_episodes(
    layout: ColumnLayout, steps: dict[str, Array], rows: Array, time_limit: int | None
) -> Episodes:
    """`steps` has the columns of one number per row, by role. `time_limit` cuts where no column can."""
    order = _order(layout, steps)
    steps, rows = {role: values[order] for role, values in steps.items()}, rows[order]
    never = np.zeros(len(rows), bool)
    terminated = steps["terminated"] if "terminated" in steps else steps["done"] & ~steps["truncated"]
    stops = terminated | steps.get("truncated", never) | steps.get("done", never) | steps.get("last", never)
    remark = None
    if not (layout.next_observations or COUNTS & steps.keys() or (stops & ~terminated).any()):
        if (cuts := _at_the_limit(stops, time_limit)).any():
            stops |= cuts
            remark = f"Nothing marks cutoffs, so the problem's time limit of {time_limit:,} steps does"
        elif time_limit is None and "truncated" not in steps and not stops[:-2].all():
            remark = (
                "Nothing marks cutoffs, so each row leads to the next unless it ends; if episodes had a time "
                "limit, name their problem or add a 'truncated' column"
            )
    if "episode" in steps:
        same = steps["episode"][:-1] == steps["episode"][1:]
        # Next observations would show where two episodes were joined; without them nothing does.
        unsure = not (isinstance(order, slice) or layout.next_observations or "episode" in layout.outright)
        if unsure and (again := same & stops[:-1]).any():
            name = layout.roles["episode"]
            raise InputError(
                f"row {rows[again.argmax() + 1]}: a label of {name!r} comes again after its episode stopped; "
                f"give each episode its own, or set +replay.columns.episode={name} if a label is one stream"
            )
        stops[:-1] |= ~same
    stops[:-1] |= steps.get("first", never)[1:]
    stops[-1] = True
    for role in {"step", "time"} & steps.keys():
        _follow_order(layout, role, np.diff(steps[role]), stops, rows)
    if "last" in steps:  # such a row holds an observation and nothing else, so the row before it ends there
        arrives = terminated & steps["last"]
        terminated = terminated & ~arrives
        terminated[:-1] |= arrives[1:] & ~stops[:-1]
    return Episodes(order, terminated, stops, remark)


def _at_the_limit(stops: Array, time_limit: int | None) -> Array:
    places = np.arange(1, len(stops) + 1)
    ages = places - np.maximum.accumulate(np.append(0, places * stops)[:-1])
    return ~stops & (ages % time_limit == 0 if time_limit else False)


def _order(layout: ColumnLayout, steps: dict[str, Array]) -> Array | slice:
    """Episodes come as they first appear. A clock may count down, so it sorts only if named outright."""
    keys = [steps[role] for role in ("step", "time") if role in steps and role in ("step", *layout.outright)]
    if "episode" in steps:
        _, firsts, labels = np.unique(steps["episode"], return_index=True, return_inverse=True)
        keys = [*keys[:1], firsts[labels]]
        if len(keys) == 2 and not _are_distinct(*keys):
            del keys[0]  # the count starts again under one label, so it cannot order the rows
    elif not (keys and _are_distinct(keys[0]) and {"step", "time"} & layout.outright):
        return slice(None)
    order = np.lexsort(keys)
    return slice(None) if (np.diff(order) == 1).all() else order


def _are_distinct(*keys: Array) -> bool:
    order = np.lexsort(keys)
    return bool(np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys]).all())


def _follow_order(layout: ColumnLayout, role: str, gaps: Array, stops: Array, rows: Array) -> None:
    """Rows that are missing from a count are a cutoff. An order that turns back needs an explanation."""
    within = ~stops[:-1]
    back = within & ((gaps <= 0) if role == "step" else (gaps < 0))
    if back.any() and not layout.next_observations:
        name = layout.roles[role]
        raise InputError(
            f"row {rows[back.argmax() + 1]}: {name!r} does not go up from the row before, though no episode "
            f"stops there; add an 'episode' column, sort by it with +replay.columns.{role}={name}, or set "
            f"'+replay.columns.ignore=[{name}]'"
        )
    if role == "step" and not layout.next_observations and within.any():
        stops[:-1] |= gaps > 1.5 * gaps[within].min()
