"""The Hydra side of the command."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, read_write

from td_deep.sweep.app import LOCAL_LAUNCHER, carry_out, task
from td_deep.sweep.arguments import MULTIRUN, defer_group_fields, plain_errors, with_implied_choices
from td_deep.sweep.expansion import expand
from td_deep.sweep.locations import CONF

ONLY_SHOWING = ("--cfg", "-c", "--info", "-i", "--help", "-h", "--hydra-help", "--shell-completion", "-sc")


def run_hydra(arguments: Sequence[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach `plain_errors`
    with plain_errors():
        arguments = with_implied_choices(arguments)
        if not any(
            argument.partition("=")[0] in (*ONLY_SHOWING, "hydra/sweeper", "hydra.mode")
            for argument in arguments
        ):
            arguments = [
                "--multirun",
                *(word for word in defer_group_fields(arguments) if word not in MULTIRUN),
            ]
        sys.argv[1:] = arguments
        version = {"version_base": "1.3"} if hydra.__version__.startswith("1.3") else {}
        hydra.main(config_path=str(CONF), config_name="config", **version)(task)()


def sweep(context: Any, task_function: Any, config: DictConfig, overrides: Sequence[str]) -> None:
    def make_launcher(folder: Path) -> Any:
        with read_write(config.hydra.sweep):
            config.hydra.sweep.dir = str(folder)
        return Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task_function, config=config
        )

    local = config.hydra.runtime.choices["hydra/launcher"] == LOCAL_LAUNCHER
    results = carry_out(expand(context.config_loader, config, overrides), None if local else make_launcher)
    if results is not None and (results.runs["verdict"] == "failed").any():
        raise SystemExit(1)
