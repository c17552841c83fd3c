"""Event files, written whole.

TensorBoard's own writers cost a thread per run and compute checksums in pure Python.
"""

import struct
import time
from collections import defaultdict
from pathlib import Path

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from td_deep.core.model import Array
from td_deep.results.storage import Scratch

PREFIX = "events.out.tfevents."
_GRACE_SECONDS = 60


class Events:
    """Summaries, as one event per step."""

    def __init__(self) -> None:
        self._events: dict[int, Event] = defaultdict(Event)

    def add(self, step: int, value: Summary.Value) -> None:
        self._events[step].summary.value.append(value)

    def add_curve(self, tag: str, points: Array, values: Array, description: str) -> None:
        """Leaves out unknown values. An infinite one becomes NaN, which TensorBoard marks with a triangle."""
        known, values = ~np.isnan(values), np.where(np.isinf(values), np.nan, values)
        added = [
            self._events[step].summary.value.add(tag=tag, simple_value=value)
            for step, value in zip(points[known].tolist(), values[known].tolist(), strict=True)
        ]
        if added:
            added[0].metadata.summary_description = description
            added[0].metadata.plugin_data.plugin_name = "scalars"

    def to_bytes(self) -> bytes:
        now = time.time()
        restart = Event(wall_time=now, session_log=SessionLog(status=SessionLog.START))  # drops older points
        events = [Event(wall_time=now, file_version="brain.Event:2"), restart]
        for step, event in sorted(self._events.items()):
            event.step, event.wall_time = step, now
            events.append(event)
        return b"".join(_record(event.SerializeToString()) for event in events)


def _record(data: bytes) -> bytes:
    """The TFRecord framing: length and data, each followed by its masked CRC-32C."""
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def event_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{PREFIX}*.td_deep.*"))


def is_current(folder: Path, signature: str) -> bool:
    """Also clears away the emptied files that TensorBoard has had time to move on from."""
    files = event_files(folder)
    for path in files[:-1]:
        if time.time() - path.stat().st_mtime > _GRACE_SECONDS:
            path.unlink()
    return bool(files) and files[-1].suffix == f".{signature}"


def rewrite(folder: Path, events: Events, signature: str, scratch: Scratch) -> None:
    """Replace a run's events, so that at no moment do two files hold them.

    A running TensorBoard rereads a run only from a file whose name sorts after the last one's. Its
    Python loader also stalls if the last one is gone, so that stays behind for a while, empty.
    """
    old = event_files(folder)[-1:]
    stamp = max([time.time_ns(), *(int(path.name.split(".")[3]) + 1 for path in old)])
    new = folder / f"{PREFIX}{stamp}.td_deep.{signature}"
    with scratch.write(old[0] if old else new) as file:
        file.write(events.to_bytes())
    for path in old:
        path.replace(new)
        path.touch()
