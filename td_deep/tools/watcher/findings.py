"""What a watcher tells its user in words."""

from typing import NamedTuple


class Finding(NamedTuple):
    name: str
    step: int  # at which it was found
    message: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"
