"""The GPUs that a command may use, and those that it has given up on."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import torch

from td_deep.core.errors import one_line


class Card(NamedTuple):
    multiprocessors: int
    bytes: float
    shared_bytes: int  # of each multiprocessor


UNSEEN = Card(100, 16e9, 102_400)  # assumed of a GPU on another machine

lost: dict[torch.device, str] = {}  # with the cause
reported: set[object] = set()  # the faults that the user has been told of


def forget_faults() -> None:
    """Each command gives every GPU a new chance."""
    lost.clear()
    reported.clear()


def named(name: str) -> list[torch.device]:
    """Those that a value of `device` allows. With none in sight, `cuda` means one on another machine."""
    if ":" in name:
        return [torch.device(name)]
    count = 0 if name == "cpu" else max(torch.cuda.device_count(), name == "cuda")
    return [torch.device("cuda", index) for index in range(count)]


def usable(name: str) -> list[torch.device]:
    return [device for device in named(name) if device not in lost]


def card(device: torch.device) -> Card:
    if device.index >= torch.cuda.device_count():
        return UNSEEN
    try:
        found = torch.cuda.get_device_properties(device)
    except Exception as error:
        lost.setdefault(device, one_line(error))
        return UNSEEN
    return Card(found.multi_processor_count, found.total_memory, found.shared_memory_per_multiprocessor)


def responds(device: torch.device) -> bool:
    """A fault in a kernel spoils a GPU for the whole process."""
    with contextlib.suppress(Exception):
        return bool(torch.ones(1, device=device).item())
    return False


@contextlib.contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """A stream of the pack's own lets small packs share a GPU."""
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
        yield
