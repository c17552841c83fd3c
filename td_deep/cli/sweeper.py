"""The Hydra side of the command."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, read_write

from td_deep.assembly.loading import allow_imports_from
from td_deep.core.errors import InputError
from td_deep.core.locations import CONF
from td_deep.sweep.app import LOCAL_LAUNCHER, carry_out, task
from td_deep.sweep.arguments import MODES, defer_group_fields, plain_errors, with_implied_choices
from td_deep.sweep.expansion import expand
from td_deep.sweep.hydra_settings import (
    VERSION,
    job_environment,
    job_events,
    refuse_what_a_task_cannot_see,
    written,
)

ONLY_SHOWING = ("--cfg", "-c", "--info", "-i", "--help", "-h", "--hydra-help")
FOLDER_FLAGS = ("--config-dir", "-cd", "--config-path", "-cp")


def run_hydra(arguments: Sequence[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach `plain_errors`
    with plain_errors():
        sys.argv[1:] = _for_hydra(arguments)
        hydra.main(config_path=str(CONF), config_name="config", **VERSION)(task)()


def _for_hydra(arguments: Sequence[str]) -> list[str]:
    """Overrides first and together, as its parser needs them."""
    if {"-sc", "--shell-completion"} & set(arguments):
        return list(arguments)
    overrides: list[str] = []
    flags: list[str] = []
    for before, word in itertools.pairwise(["", *arguments]):
        is_override = ("=" in word or word.startswith("~")) and not word.startswith("-")
        (overrides if is_override and before not in FOLDER_FLAGS else flags).append(word)
    # Hydra makes callbacks before any sweeper runs.
    folders = [word for before, word in itertools.pairwise(flags) if before in FOLDER_FLAGS]
    allow_imports_from(map(os.path.abspath, [".", *folders]))
    names = {word.partition("=")[0] for word in (*flags, *overrides)}
    showing, overrides = names.intersection(ONLY_SHOWING), with_implied_choices(overrides)
    if "--experimental-rerun" in names:
        raise InputError("--experimental-rerun: would run a pickle; use td-deep rerun")
    if len(showing) > 1 or ("--resolve" in names and not showing & {"--cfg", "-c", "--help", "-h"}):
        raise InputError("give only one of --cfg, --info and --help; --resolve goes with --cfg")
    modeless = [word for word in flags if word not in MODES]
    if showing & {"--cfg", "-c", "--info", "-i"}:
        parsed = OverridesParser.create().parse_overrides(overrides)
        if swept := [override.key_or_group for override in parsed if override.is_sweep_override()]:
            raise InputError(
                f"{swept[0]}: {min(showing)} shows one condition, so give one value; or see a sweep's plan "
                "with dry_run=true"
            )
    if showing:
        return overrides + modeless
    if "hydra.mode" in names or ("hydra/sweeper" in names and "hydra/sweeper=cohorts" not in overrides):
        return overrides + flags
    if names & {"--config-name", "-cn"}:
        overrides.insert(0, "job=null")  # which Hydra refuses, unless that config extends ours
    return [*defer_group_fields(overrides), "--multirun", *modeless]


def sweep(context: Any, task_function: Any, config: DictConfig, overrides: Sequence[str]) -> None:
    def make_launcher(folder: Path) -> Any:
        with read_write(config.hydra.sweep):
            config.hydra.sweep.dir = str(folder)
        return Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task_function, config=config
        )

    local = config.hydra.runtime.choices["hydra/launcher"] == LOCAL_LAUNCHER
    grid = expand(context.config_loader, config, overrides)
    if "falsify" in config:
        from td_deep.tools.falsify.league import play

        if not local:
            raise InputError("hydra/launcher: a league's searches run in this process")
        sources = [
            source.path for source in config.hydra.runtime.config_sources if source.provider == "command-line"
        ]
        with job_environment(grid.job):
            play(
                grid, written(config, "grid"), overrides, [word for path in sources for word in ("-cd", path)]
            )
        return
    if local and grid.job is not None:
        with job_events(grid.job, context.callbacks, task_function) as job:
            job.return_value = results = carry_out(grid)
    else:
        refuse_what_a_task_cannot_see(config, overrides)
        results = carry_out(grid, make_launcher)
    if results is not None and (results.runs["verdict"] == "failed").any():
        raise SystemExit(1)
