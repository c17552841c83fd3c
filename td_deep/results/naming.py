"""Default places for results."""

import itertools
from collections.abc import Iterator
from pathlib import Path


def numbered_folders(name: str) -> Iterator[Path]:
    """outputs/NAME, outputs/NAME-2, and so on."""
    yield Path("outputs", name)
    yield from (Path("outputs", f"{name}-{number}") for number in itertools.count(2))
