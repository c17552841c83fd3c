"""Move numbers between the host and a device without holding up either."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from td_deep.core import python_lock
from td_deep.core.model import Array

Arrays = dict[str, Array]


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """The driver takes its own copy at once, so the host need not wait for the work before it."""
    return tensor.to(device, non_blocking=True)


class Mark:
    """A place in the work that a device has been given."""

    def __init__(self, device: torch.device) -> None:
        self.time, self.event = time.monotonic(), None
        if device.type == "cuda":
            self.event = torch.cuda.Event(enable_timing=True, blocking=True)
            self.event.record(torch.cuda.current_stream(device))

    def wait(self) -> None:
        if self.event is not None:
            with python_lock.waiting():
                self.event.synchronize()

    def seconds_until(self, later: "Mark") -> float:
        """By the device's clock, once it has passed both."""
        if self.event is None or later.event is None:
            return later.time - self.time
        return self.event.elapsed_time(later.event) / 1000


class Parcel:
    """A copy of some tensors as they are now, in one piece, which stays on their device."""

    def __init__(self, leaves: Mapping[str, Tensor]) -> None:
        self.forms = {name: (leaf.shape, leaf.dtype) for name, leaf in leaves.items()}
        flat = (leaf.clone(memory_format=torch.contiguous_format).view(-1) for leaf in leaves.values())
        self.bytes = torch.cat([leaf.view(torch.uint8) for leaf in flat])

    def opened(self, content: Array) -> Arrays:
        arrays, start = {}, 0
        for name, (shape, dtype) in self.forms.items():
            stop = start + math.prod(shape) * dtype.itemsize
            arrays[name] = content[start:stop].copy().view(str(dtype).removeprefix("torch.")).reshape(shape)
            start = stop
        return arrays


class Reading:
    """Parcels that come to the host together."""

    def __init__(self, parcels: Sequence[Parcel]) -> None:
        self.parcels, self.bytes = parcels, torch.cat([parcel.bytes for parcel in parcels])
        self.ready = Mark(self.bytes.device)

    def result(self) -> list[Arrays]:
        """Waits for the work that came before this reading, and for none that came after it."""
        self.ready.wait()
        device = self.bytes.device
        # Not into pinned memory: freeing that after a GPU's fault would end the process.
        aside = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        with torch.cuda.stream(aside) if aside else contextlib.nullcontext():
            content = self.bytes.numpy(force=True)
        ends = np.cumsum([len(parcel.bytes) for parcel in self.parcels])
        return [
            parcel.opened(part)
            for parcel, part in zip(self.parcels, np.split(content, ends[:-1]), strict=True)
        ]


def read(leaves: Mapping[str, Tensor]) -> Arrays:
    """With one wait. On the CPU the arrays are views."""
    if all(leaf.device.type == "cpu" for leaf in leaves.values()):
        return {name: leaf.numpy() for name, leaf in leaves.items()}
    return Reading([Parcel(leaves)]).result()[0]


def write(pairs: Sequence[tuple[Tensor, Array]]) -> None:
    """Each array into its tensor, in one transfer. The widest numbers go first, so that all are aligned."""
    pairs = sorted(pairs, key=lambda pair: -pair[0].itemsize)
    content = np.concatenate([array.reshape(-1).view(np.uint8) for _, array in pairs])
    pieces = upload(torch.from_numpy(content), pairs[0][0].device).split([array.nbytes for _, array in pairs])
    for (tensor, _), piece in zip(pairs, pieces, strict=True):
        tensor.copy_(piece.view(tensor.dtype).view(tensor.shape))
