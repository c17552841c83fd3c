"""Which TensorBoard runs a folder has: one per condition, or an overview of a large grid."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from td_deep.results.digits import number
from td_deep.results.grid import Grid, show
from td_deep.results.manifest import config_yaml
from td_deep.results.overview import Standing, standings
from td_deep.results.packs import Run, replicates
from td_deep.results.results import Results
from td_deep.results.scores import TASK_KEYS
from td_deep.results.storage import Scratch
from td_deep.results.tensorboard import charts, front, media
from td_deep.results.tensorboard.events import Events, event_files, is_current, rewrite

MOST_VIEWS = 40  # above this, TensorBoard opens with no run selected
_MOST_POOLED_POINTS = 200
_MOST_TABLE_ROWS = 500
_LONGEST_NAME = 120  # bytes
_MOST_SINGLED_OUT = 12  # conditions of a large grid
_FRONT, _EVERYTHING = "verdicts", "all_conditions"
_LOOK = 2  # raised when the same runs are to be drawn differently


class View(NamedTuple):
    name: str
    runs: Sequence[Run]
    subject: str | None = None  # the id of its condition or single run, or the front; None for a pool


def publish_views(results: Results, runs: Sequence[Run], exported: Sequence[str], scratch: Scratch) -> None:
    """`runs` are those of `results` and those under way."""
    root = results.path / "tensorboard"
    found = standings(runs)
    views = _by_folder_name([view for view in _views(results.grid, runs, found, exported) if view.runs])
    for stale in root.glob("*/"):
        if stale.name not in views and (files := event_files(stale)):
            for path in files:
                path.unlink()
            with suppress(OSError):  # the user keeps something else in it
                stale.rmdir()
    for name, view in views.items():
        hparams = _hparams(results.grid, view)
        packs = sorted({pack.version for run in view.runs for pack in (run.pack, run.followed_by) if pack})
        whole = (
            (len(results.stored), results.grid.labels)
            if view.name == _EVERYTHING or view.subject == _FRONT
            else ()
        )
        signature = _digest(repr((_LOOK, packs, [run.id for run in view.runs], hparams, whole)))
        if not is_current(root / name, signature):
            events = Events()
            if view.subject == _FRONT:
                front.add_front(events, results.grid, found)
            else:
                _add_curves(events, results, view, hparams)
            rewrite(root / name, events, signature, scratch)


def _views(
    grid: Grid, runs: Sequence[Run], found: Sequence[Standing], exported: Sequence[str]
) -> Iterator[View]:
    wanted, is_small = set(exported), len(grid.conditions) < MOST_VIEWS
    worst = set() if is_small else {one.condition for one in front.troubled(found)[:_MOST_SINGLED_OUT]}
    # A running TensorBoard never forgets a tag, but does forget a run: a shorter list must have another name.
    yield View(f"verdicts, {len(front.troubled(found))} to look at", runs, _FRONT)
    for one in found:
        if is_small or one.condition in worst or one.condition in wanted:
            yield View(_flagged(one, grid), replicates(one.runs), one.condition)
    for run in runs:
        if run.id in wanted:
            yield View(f"{grid.labels[run.row['condition']]},seed={run.row['seed']}", [run], run.id)
    if not is_small:
        counted = replicates(runs)
        yield View(_EVERYTHING, counted)
        yield from _pools(grid, counted, MOST_VIEWS - 2 - len(worst))


def _flagged(standing: Standing, grid: Grid) -> str:
    """TensorBoard sorts runs by name and cuts the names short, so what matters goes first."""
    label, settings = grid.labels[standing.condition], grid.settings[standing.condition]
    if standing.worst != "diverged":
        return label
    values = " ".join(show(settings[key]) for key in grid.telling if settings.get(key) is not None)
    count = f"{standing.counts['diverged']} of {standing.total} diverged" * standing.is_finished
    return "! " + ", ".join(dict.fromkeys(filter(None, [values, count, label])))


def _pools(grid: Grid, runs: Sequence[Run], room: int) -> Iterator[View]:
    """One view per value of each swept key; per range of values, where they would be too many."""
    keys = sorted(grid.telling[: room // 2], key=lambda key: len(grid.values[key]))
    for done, key in enumerate(keys):
        ranges = grid.ranges(key, room // (len(keys) - done))
        room -= len(ranges)
        for span, members in ranges:
            yield View(f"{key}={span}", [run for run in runs if run.row["condition"] in members])


def _by_folder_name(views: Sequence[View]) -> dict[str, View]:
    """Names that are safe on any file system, with a hash where shortening made two alike."""
    safe = [re.sub(r"[^\w=,.+\[\] !-]|^[. ]|[. ]$", "_", view.name).encode() for view in views]
    uses = Counter(name.decode().casefold() for name in safe)
    named = {}
    for name, view in zip(safe, views, strict=True):
        is_fine = 0 < len(name) <= _LONGEST_NAME and uses[name.decode().casefold()] == 1
        short = name[:_LONGEST_NAME].decode(errors="ignore")
        named[short if is_fine else f"{short}~{_digest(view.subject or view.name)[:8]}"] = view
    return named


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def _hparams(grid: Grid, view: View) -> dict[str, Any]:
    """The same keys for every condition, each with one type, as the HParams tab requires."""
    if view.subject not in grid.conditions:
        return {}
    settings, hparams = grid.settings[view.subject], {}
    for key in grid.swept or ["problem"]:
        is_numeric = all(type(other.get(key)) in (int, float) for other in grid.settings.values())
        hparams[key] = settings[key] if is_numeric else show(settings.get(key))
    return hparams


def _add_curves(events: Events, results: Results, view: View, hparams: dict[str, Any]) -> None:
    settings = (results.grid.settings[name] for name in {run.row["condition"] for run in view.runs})
    tasks = {tuple(map(own.get, TASK_KEYS)) for own in settings}
    overflow = 309 if "float64" in results.grid.values.get("dtype", ()) else 39
    charts.add_scalars(
        events, view.runs, None if view.subject else _MOST_POOLED_POINTS, overflow, len(tasks) > 1
    )
    if view.subject:
        condition = results.grid.conditions[view.runs[0].row["condition"]]
        charts.add_state_values(events, view.runs, overflow)
        media.add_histograms(events, view.runs)
        media.add_surfaces(events, view.runs[0])
        heading = f"# {view.subject}, seeds counted: {len(view.runs)}\n"
        media.add_text(events, "config", heading + config_yaml(condition.config))
    elif view.name == _EVERYTHING and results.stored:
        media.add_text(events, "conditions", _condition_table(results))
    if hparams:  # TensorBoard averages trials that share an id, even across folders
        media.add_hparams(events, hparams, f"{view.subject}-{_digest(str(results.path.resolve()))[:6]}")


def _condition_table(results: Results) -> str:
    summary = results.summary().sort_values("share_diverged", ascending=False, kind="stable")
    columns = ["condition", *results.grid.telling, "replicates", "diverged", "growing", "undecided", "failed"]
    shown = summary.head(_MOST_TABLE_ROWS)[[*columns, "peak_ratio", "value_error", "episode_return"]]
    table = shown.dropna(axis=1, how="all").to_string(index=False, na_rep="", float_format=number)
    return f"{len(shown)} of {len(summary)} finished conditions, the most often diverged first\n\n{table}"
