"""Which TensorBoard runs a folder has: one per condition, or an overview of a large grid."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from td_deep.results.digits import spaced
from td_deep.results.grid import Grid, show
from td_deep.results.manifest import config_yaml
from td_deep.results.packs import StoredRun, replicates
from td_deep.results.scores import TASK_KEYS
from td_deep.results.storage import Scratch
from td_deep.views import wording
from td_deep.views.overview import TROUBLES, Overview
from td_deep.views.tensorboard import charts, front, media
from td_deep.views.tensorboard.events import Events, event_files, is_current, rewrite

MOST_VIEWS = 40  # above this, TensorBoard opens with no run selected
_MOST_POOLED_POINTS = 200
_LONGEST_NAME = 120  # bytes
_MOST_SINGLED_OUT = 12  # conditions of a large grid
_FRONT, _EVERYTHING = "summary", "all_conditions"
_LOOK = 3  # raised when the same runs are to be drawn differently


class View(NamedTuple):
    name: str
    runs: Sequence[StoredRun]
    subject: str | None = None  # the id of its condition or single run, or the front; None for a pool


def publish_views(overview: Overview, exported: Sequence[str], scratch: Scratch) -> None:
    root = overview.results.path / "tensorboard"
    views = _by_folder_name([view for view in _views(overview, exported) if view.runs])
    for stale in root.glob("*/"):
        if stale.name not in views and (files := event_files(stale)):
            for path in files:
                path.unlink()
            with suppress(OSError):  # the user keeps something else in it
                stale.rmdir()
    for name, view in views.items():
        hparams = _hparams(overview.grid, view)
        packs = sorted({pack.version for run in view.runs for pack in (run.pack, run.followed_by) if pack})
        whole = (overview.warnings, overview.grid.labels) if view.subject == _FRONT else ()
        signature = _digest(repr((_LOOK, packs, [run.id for run in view.runs], hparams, whole)))
        if not is_current(root / name, signature):
            events = Events()
            if view.subject == _FRONT:
                front.add_front(events, overview)
            else:
                _add_curves(events, overview, view, hparams)
            rewrite(root / name, events, signature, scratch)


def _views(overview: Overview, exported: Sequence[str]) -> Iterator[View]:
    """At most MOST_VIEWS, unless the exported ones alone leave no room: the others make way for them."""
    grid, runs, wanted = overview.grid, overview.results.select(), set(exported)
    if not runs:
        return
    # A running TensorBoard never forgets a tag, but does forget a run: other headings must have another name.
    yield View(f"{front.title(overview)} ~{_digest(repr(front.headings(overview)))[:4]}", runs, _FRONT)
    singles = [run for run in runs if run.id in wanted]
    for run in singles:
        yield View(f"{spaced(grid.labels[run.row['condition']])} seed={run.row['seed']}", [run], run.id)
    room, shown = MOST_VIEWS - 1 - len(singles), list(overview.rows)
    if len(grid.conditions) > room:
        asked = [name for name in shown if name in wanted]
        room -= len(asked)
        if room > 0:
            yield View(_EVERYTHING, replicates(runs))
        troubled = [
            name for name, row in overview.rows.items() if name not in wanted and any(map(row.get, TROUBLES))
        ]
        worst = troubled[: max(min(_MOST_SINGLED_OUT, room - 1), 0)]
        yield from _pools(grid, replicates(runs), max(room - 1 - len(worst), 0))
        shown = asked + worst
    for name in shown:
        yield View(_flagged(overview, name), replicates(overview.runs[name]), name)


def _flagged(overview: Overview, name: str) -> str:
    """TensorBoard sorts runs by name and cuts the names short, so what matters goes first."""
    label, row = spaced(overview.grid.labels[name]), overview.rows[name]
    if not row["blew_up"]:
        return label
    # A new name is a new color and a new selection, so it does not follow the count while that changes.
    return f"! {'blew up so far' if row['to_come'] else wording.blew_up(row)}, {label}"


def _pools(grid: Grid, runs: Sequence[StoredRun], room: int) -> Iterator[View]:
    """One view per value of each swept key; per range of values, where they would be too many."""
    keys = sorted(grid.telling[: room // 2], key=lambda key: len(grid.values[key]))
    for done, key in enumerate(keys):
        ranges = grid.ranges(key, room // (len(keys) - done))
        room -= len(ranges)
        for span, members in ranges:
            yield View(f"{key}={span}", [run for run in runs if run.row["condition"] in members])


def _by_folder_name(views: Sequence[View]) -> dict[str, View]:
    """Names that are safe on any file system, with a hash where shortening made two alike."""
    safe = [re.sub(r"[^\w=,.+\[\] !~-]|^[. ]|[. ]$", "_", view.name).encode() for view in views]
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


def _add_curves(events: Events, overview: Overview, view: View, hparams: dict[str, Any]) -> None:
    grid = overview.grid
    settings = (grid.settings[name] for name in {run.row["condition"] for run in view.runs})
    is_mixed = len({tuple(map(own.get, TASK_KEYS)) for own in settings}) > 1
    charts.add_scalars(events, view.runs, None if view.subject else _MOST_POOLED_POINTS, grid, is_mixed)
    charts.add_follow_up(events, view.runs, grid)
    if view.subject:
        condition = grid.conditions[view.runs[0].row["condition"]]
        charts.add_state_values(events, view.runs, grid)
        media.add_histograms(events, view.runs)
        media.add_surfaces(events, view.runs[0])
        heading = f"# {view.subject}, seeds counted: {len(view.runs)}\n"
        media.add_text(events, "config", heading + config_yaml(condition.config))
    if hparams:  # TensorBoard averages trials that share an id, even across folders
        where = _digest(str(overview.results.path.resolve()))[:6]
        media.add_hparams(events, hparams, f"{view.subject}-{where}")
