"""One choice of groups as plain data. Hydra is slow, so what it makes of built-in files is kept on disk."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig

from td_deep.compiler import cache
from td_deep.core.locations import CONF
from td_deep.sweep.hydra_settings import refuse_changes_to_hydra, refuse_shadowed_choices, written

Overrides = tuple[str, ...]


class Composer:
    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master = loader, master
        self.whole, self.plain = functools.cache(self._whole), functools.cache(self._plain)
        self.key = None
        sources = master.hydra.runtime.config_sources
        if [source.path for source in sources if source.provider not in ("hydra", "schema")] == [str(CONF)]:
            files = [(file.relative_to(CONF), file.read_bytes()) for file in sorted(CONF.rglob("*.yaml"))]
            launch = [written(master, f"hydra.{key}") for key in ("overrides.hydra", "job.config_name")]
            code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
            self.key = cache.key("composed", hydra.__version__, code, files, launch)

    def _whole(self, overrides: Overrides) -> DictConfig:
        config = self.loader.load_sweep_config(self.master, list(overrides))
        refuse_changes_to_hydra(self.master, config)
        refuse_shadowed_choices(config.hydra)
        return config

    def _plain(self, overrides: Overrides) -> dict[str, Any]:
        """Without Hydra's own settings, and unresolved."""
        name = self.key and cache.key(self.key, overrides)
        if name and (stored := cache.read(name)) is not None:
            return json.loads(stored)
        config = self.whole(overrides)
        choices = config.hydra.runtime.choices
        plain = named({str(key): written(config, str(key)) for key in config if key != "hydra"}, choices)
        # A choice with no file was registered from Python, and may be another next time.
        if name and all(
            (CONF / group / f"{choices[group]}.yaml").is_file() for group in plain.keys() & choices
        ):
            cache.write(name, json.dumps(plain).encode())
        return plain


def named(config: Any, choices: Mapping[str, Any]) -> dict[str, Any]:
    for group, choice in choices.items():
        if isinstance(config.get(group), dict):
            config[group]["name"] = choice
    return config
