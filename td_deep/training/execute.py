"""From requests to results: check everything, plan, train what is missing, and publish."""

from collections.abc import Callable, Sequence
from pathlib import Path

from td_deep.report.text import plural
from td_deep.results.folder import Folder
from td_deep.results.naming import numbered_folders
from td_deep.results.records import Condition
from td_deep.results.results import Results, load
from td_deep.training import routes
from td_deep.training.local import speaker, train_here
from td_deep.training.options import Options, Request
from td_deep.training.plan import Pack, assemble, make_packs

Launch = Callable[[Sequence[Pack], Folder, Options], None]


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
