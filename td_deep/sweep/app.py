"""Carry out a sweep, for the command, for Python callers and for other sweepers' jobs alike."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from td_deep.core.errors import InputError
from td_deep.sweep.arguments import MODES, defer_group_fields, missing_key, plain_errors, with_implied_choices
from td_deep.sweep.expansion import Sweep, expand, single
from td_deep.sweep.hydra_settings import job_environment, own_loader, written
from td_deep.sweep.objective import objective, require_measured, worse_for

if TYPE_CHECKING:
    from td_deep.results.results import Results

LOCAL_LAUNCHER = "basic"


def carry_out(sweep: Sweep, make_launcher: Callable[[Path], Any] | None = None) -> "Results | None":
    if "falsify" in sweep.requests[0].config:
        raise InputError(
            "experiment: a league needs the td-deep command; in Python, use td_deep.testing.falsify"
        )
    with job_environment(sweep.job):
        return _carry_out(sweep, make_launcher)


def _carry_out(sweep: Sweep, make_launcher: Callable[[Path], Any] | None) -> "Results | None":
    # Imported here, so that --help and a mistyped key need not wait for torch.
    from td_deep.runner.execute import execute
    from td_deep.runner.local import train_here
    from td_deep.sweep.launching import launch_packs
    from td_deep.sweep.studies import conclude, load_study
    from td_deep.views.console import print_summary

    options = sweep.options
    if options.study:
        load_study(options.study)
    launch = train_here if make_launcher is None else partial(launch_packs, make_launcher)
    results = execute(sweep.requests, options, sweep.swept, sweep.name, launch)
    if results is None:
        return None
    complete = not (results.runs["verdict"] == "failed").any()
    # Written before anything is printed, since a closed pipe ends the command.
    conclusion = conclude(options.study, results) if options.study and complete else None
    if not options.quiet:
        print_summary(results)
        if conclusion:
            print(conclusion)
    return results


def read_sweep(
    overrides: Sequence[str], config_dir: str | Path | None = None, config_name: str = "config"
) -> Sweep:
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"config_dir: no folder {config_dir}")
    with plain_errors(), own_loader(None if config_dir is None else Path(config_dir).resolve()) as loader:
        overrides = defer_group_fields(
            with_implied_choices([word for word in overrides if word not in MODES])
        )
        master = loader.load_configuration(config_name, overrides, RunMode.MULTIRUN)
        _require_ours(master)
        choices = master.hydra.runtime.choices
        for key, usual in (("hydra/launcher", LOCAL_LAUNCHER), ("hydra/sweeper", "cohorts")):
            if choices[key] != usual:
                raise InputError(f"{key}: {key.partition('/')[2]}s need the td-deep command")
        if master.hydra.callbacks:
            raise InputError("hydra.callbacks: callbacks need the td-deep command")
        return expand(loader, master, written(master, "hydra.overrides.task"))


def _require_ours(config: DictConfig) -> None:
    if "job" not in config:
        raise missing_key("job", ())


def task(config: DictConfig) -> float | None:
    """What Hydra runs as a job: a pack that a launcher brought, or one condition for another sweeper."""
    _require_ours(config)
    if config.job is not None:
        from td_deep.sweep.launching import run_job

        run_job(config.job)
        return None
    sweep = single(config, HydraConfig.get())
    name = sweep.options.metric
    worse = worse_for(name, HydraConfig.get())  # type: ignore[arg-type]
    require_measured(name, sweep.requests[0].config)
    results = carry_out(sweep)
    return None if results is None else objective(results, name, worse)
