"""Which TensorBoard runs a folder has: one per condition, or an overview of a large grid."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from td_deep.results.grid import Grid, show
from td_deep.results.manifest import config_yaml
from td_deep.results.packs import Run, replicates
from td_deep.results.results import Results
from td_deep.results.storage import Scratch
from td_deep.results.tensorboard import charts, media
from td_deep.results.tensorboard.events import Events, event_files, is_current, rewrite

MOST_VIEWS = 40  # above this, TensorBoard opens with no run selected
_MOST_POOLED_POINTS = 200
_MOST_TABLE_ROWS = 500
_LONGEST_NAME = 120  # bytes
_EVERYTHING = "all_conditions"


class View(NamedTuple):
    name: str
    runs: Sequence[Run]
    subject: str | None = None  # the id of its condition or single run; None for a pool of conditions


def publish_views(results: Results, runs: Sequence[Run], exported: Sequence[str], scratch: Scratch) -> None:
    """`runs` are those of `results` and those under way."""
    root = results.path / "tensorboard"
    views = _by_folder_name([view for view in _views(results.grid, runs, exported) if view.runs])
    for stale in root.glob("*/"):
        if stale.name not in views and (files := event_files(stale)):
            for path in files:
                path.unlink()
            with suppress(OSError):  # the user keeps something else in it
                stale.rmdir()
    for name, view in views.items():
        hparams = _hparams(results.grid, view)
        packs = sorted({run.pack.version for run in view.runs})
        tabulated = len(results.stored) if name == _EVERYTHING else 0
        signature = _digest(repr((packs, [run.id for run in view.runs], hparams, tabulated)))
        if not is_current(root / name, signature):
            rewrite(root / name, _events(results, view, hparams), signature, scratch)


def _views(grid: Grid, runs: Sequence[Run], exported: Sequence[str]) -> Iterator[View]:
    counted, wanted = replicates(runs), set(exported)
    of_condition = defaultdict(list)
    for run in counted:
        of_condition[run.row["condition"]].append(run)
    is_small = len(grid.conditions) <= MOST_VIEWS
    for condition, own in of_condition.items():
        if is_small or condition in wanted:
            yield View(grid.labels[condition], own, condition)
    for run in runs:
        if run.id in wanted:
            yield View(f"{grid.labels[run.row['condition']]},seed={run.row['seed']}", [run], run.id)
    if not is_small:
        yield View(_EVERYTHING, counted)
        yield from _pools(grid, counted)


def _pools(grid: Grid, runs: Sequence[Run]) -> Iterator[View]:
    """One view per value of each swept key; per range of values, where they would be too many."""
    keys = sorted(grid.telling[: (MOST_VIEWS - 1) // 2], key=lambda key: len(grid.values[key]))
    room = MOST_VIEWS - 1
    for done, key in enumerate(keys):
        ranges = grid.ranges(key, room // (len(keys) - done))
        room -= len(ranges)
        for span, members in ranges:
            yield View(f"{key}={span}", [run for run in runs if run.row["condition"] in members])


def _by_folder_name(views: Sequence[View]) -> dict[str, View]:
    """Names that are safe on any file system, with a hash where shortening made two alike."""
    safe = [re.sub(r"[^\w=,.+\[\]-]|^\.|\.$", "_", view.name).encode() for view in views]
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


def _events(results: Results, view: View, hparams: dict[str, Any]) -> Events:
    events = Events()
    charts.add_scalars(events, view.runs, None if view.subject else _MOST_POOLED_POINTS)
    if view.subject:
        condition = results.grid.conditions[view.runs[0].row["condition"]]
        charts.add_state_values(events, view.runs)
        media.add_histograms(events, view.runs)
        media.add_surfaces(events, view.runs[0])
        heading = f"# {view.subject}, seeds counted: {len(view.runs)}\n"
        media.add_text(events, "config", heading + config_yaml(condition.config))
    elif view.name == _EVERYTHING and results.stored:
        media.add_text(events, "conditions", _condition_table(results))
    if hparams:  # TensorBoard averages trials that share an id, even across folders
        media.add_hparams(events, hparams, f"{view.subject}-{_digest(str(results.path.resolve()))[:6]}")
    return events


def _condition_table(results: Results) -> str:
    summary = results.summary().sort_values("share_diverged", ascending=False, kind="stable")
    columns = ["condition", *results.grid.telling, "replicates", "diverged", "growing", "failed"]
    shown = summary.head(_MOST_TABLE_ROWS)[[*columns, "peak_ratio", "value_error", "episode_return"]]
    table = shown.dropna(axis=1, how="all").to_string(index=False, na_rep="", float_format="{:.4g}".format)
    return f"{len(shown)} of {len(summary)} finished conditions, the most often diverged first\n\n{table}"
