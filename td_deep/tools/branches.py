"""`td-deep branch`: a sweep from a stored run's state at some step."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from td_deep.results.results import Results, load
from td_deep.runner import branching, routes
from td_deep.runner.building import Builder, refuse_changes_of_input
from td_deep.runner.execute import execute
from td_deep.runner.fallback import wherever_it_works
from td_deep.runner.local import speaker, train_here
from td_deep.runner.options import Options
from td_deep.runner.plan import Pack
from td_deep.sweep.branches import expand_branches
from td_deep.tools.repeating import require_as_logged, require_same_sources, route_of, trusted_run
from td_deep.views.publishing import PublishedFolder


def branch(
    out: str, run_id: str, step: int, overrides: Sequence[str], config_dir: str | None, allow_code: bool
) -> tuple[Results | None, Options]:
    stored = load(out, [run_id])
    run = trusted_run(stored, run_id, allow_code)
    [parent] = stored.conditions.values()
    rebuilt = Builder().build(parent.config)  # with the settings that came after it was stored
    requests, options, keys = expand_branches(
        replace(rebuilt.condition, asked_as=parent.asked_as), overrides, config_dir
    )
    for config, *_ in requests:
        refuse_changes_of_input(config, parent.config)
        config["parent"] = {"run": run_id, "step": step, "config": copy.deepcopy(parent.config)}
    require_same_sources(rebuilt, parent.sources, options.reuse == "same")
    options = replace(options, out=options.out or str(Path(out, "branches", f"{run_id}-at-{step}")))
    if options.route == "auto" and route_of(run) != "native":
        options = replace(options, route=route_of(run))
    routes.check_device(options)

    def launch(packs: Sequence[Pack], folder: PublishedFolder, options: Options) -> None:
        if packs[0].follow_up == 1:
            say, first = speaker(options).print, replace(packs[0], members=packs[0].members[:1])
            bring = functools.partial(
                branching.bring_parent, folder=folder, options=options, say=say, states=states
            )
            [curves] = wherever_it_works(first, options, say, bring)
            if options.reuse == "same":
                require_as_logged(run, curves, "reuse=any branches from what this code computes")
        train_here(packs, folder, options)

    states = PublishedFolder(out).states() + PublishedFolder(str(options.out)).states()
    requests = [request._replace(seeds=[run.row["seed"]]) for request in requests]
    return execute(requests, options, [*keys, "parent.run", "parent.step"], launch=launch), options
