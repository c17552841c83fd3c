"""Ids of conditions and runs, and the hash of a data file, which goes into them."""

import hashlib
import json
from typing import Any

from td_deep.results import formats

COMPUTATION = "computation"  # among the sources of a condition with code of the user's
DATA_KEYS = (("problem", "path"), ("replay", "path"))


def digest(letter: str, data: Any) -> str:
    """The letter keeps YAML and spreadsheets from reading an id such as 12e45678 as a number."""
    return letter + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def condition_id(config: dict[str, Any], sources: dict[str, str]) -> str:
    """Names, logging and the places of files do not count; data's contents do, and what code computes."""
    essence = formats.config_for_id({k: v for k, v in config.items() if k not in ("variant", "diagnostics")})
    for group, key in DATA_KEYS:
        if f"data:{essence[group].get(key)}" in sources:
            essence[group][key] = None
    hashes = (found for name, found in sources.items() if name == COMPUTATION or name.startswith("data:"))
    return digest("c", [essence, sorted(hashes)])


def run_id(condition: str, seed: int) -> str:
    return digest("r", [condition, seed])


def data_hash(path: str) -> str:
    from td_deep.inputs.dataset import files_of  # slow to import, and a watcher needs only ids

    total = hashlib.sha256()
    for file in files_of(path):
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: total)
    return total.hexdigest()
