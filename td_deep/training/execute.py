"""From requests to results: check everything, plan, train what is missing, and publish."""

import gc
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from td_deep.report.text import plural
from td_deep.results.folder import Folder
from td_deep.results.naming import numbered_folders
from td_deep.results.records import Condition
from td_deep.results.results import Results, load
from td_deep.training import routes
from td_deep.training.options import Options, Request
from td_deep.training.plan import Pack, assemble, make_packs
from td_deep.training.trainer import LIVE_VIEW_SECONDS, Chore
from td_deep.training.worker import train_pack

LARGE_PACK = 5 * 10**7  # bytes

Launch = Callable[[Sequence[Pack], Folder, Options], None]


def speaker(options: Options) -> Console:
    return Console(
        stderr=True, quiet=options.quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def train_here(packs: Sequence[Pack], folder: Folder, options: Options) -> None:
    console = speaker(options)
    publishing = Chore(LIVE_VIEW_SECONDS, folder.publish)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar, done = progress.add_task("Training", total=sum(len(pack.members) for pack in packs)), 0
        for number, pack in enumerate(packs, 1):
            size, began = len(pack.members), time.perf_counter()

            def report(share: float, done: int = done, size: int = size) -> None:
                progress.update(bar, completed=done + share * size)

            train_pack(pack, folder, options, console.print, report)
            if pack.bytes > LARGE_PACK:
                gc.collect()  # an engine refers to itself, and must be gone before the next one starts
            done += size
            if not console.is_terminal:
                console.print(
                    f"Pack {number} of {len(packs)}: {plural(size, 'run')} "
                    f"in {time.perf_counter() - began:.1f} s"
                )
            if number < len(packs):
                publishing.do_if_due()


def execute(
    requests: Sequence[Request],
    options: Options,
    swept: Sequence[str] = (),
    name: str = "sweep",
    launch: Launch = train_here,
) -> Results | None:
    """The results of the requested runs; None after a dry run."""
    if launch is train_here:
        routes.check_device(options)
    runs = assemble(requests)
    blueprints = list(dict.fromkeys(blueprint for blueprint, _ in runs.values()))
    conditions = [blueprint.condition for blueprint in blueprints]
    folder = Folder(Path(options.out).expanduser()) if options.out else _default_folder(name, conditions)
    ours = folder.path.is_dir() and folder.conflict(conditions) is None
    finished, checkpoints = (folder.finished(), folder.checkpoints()) if ours else (set(), {})
    missing = {run_id: member for run_id, member in runs.items() if run_id not in finished}
    packs, cohorts = make_packs(missing, options, checkpoints)
    if not options.dry_run:
        folder.prepare(conditions, swept)

    say = speaker(options).print
    say(f"{plural(len(runs), 'run')} of {plural(len(conditions), 'condition')}, into {folder.path}")
    for note in dict.fromkeys(note for blueprint in blueprints for note in blueprint.notes):
        say(note)
    if repeats := sum(len(request.seeds) for request in requests) - len(runs):
        say(f"Left out as repeats, since a swept key has no effect on them: {plural(repeats, 'run')}.")
    if len(missing) < len(runs):
        say(f"Already finished there, and kept as logged then: {plural(len(runs) - len(missing), 'run')}.")
    if packs:
        places = dict.fromkeys(f"{pack.device} ({pack.route})" for pack in packs)
        resumed = sum(pack.id in checkpoints for pack in packs)
        say(
            f"{plural(cohorts, 'cohort')} in {plural(len(packs), 'pack')}, at most "
            f"{max(pack.bytes for pack in packs) / 1e6:,.1f} MB each, on {' and '.join(places)}"
            + (f"; {resumed} resuming from a checkpoint." if resumed else ".")
        )
    if options.dry_run:
        for number, pack in enumerate(packs, 1):
            say(
                f"Pack {number}: {plural(len(pack.members), 'run')}, {pack.bytes / 1e6:,.1f} MB, "
                f"{pack.device} ({pack.route})"
            )
        return None
    if packs:
        launch(packs, folder, options)
    folder.publish()
    return load(folder.path, runs)


def _default_folder(name: str, conditions: Sequence[Condition]) -> Folder:
    """The same command finds its folder again; results of other code or data get one of their own."""
    return next(
        folder for folder in map(Folder, numbered_folders(name)) if folder.conflict(conditions) is None
    )
