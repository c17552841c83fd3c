"""Packs train side by side in threads, but take turns in Python, so nothing there need be thread-safe.

A thread gives up its turn only while it waits for the compiler, a kernel or a lock.
"""

import contextlib
import threading
from collections.abc import Hashable, Iterator

_turn = threading.Lock()
_this_thread = threading.local()
_locks: dict[Hashable, threading.Lock] = {}


@contextlib.contextmanager
def taken() -> Iterator[None]:
    with _turn:
        _this_thread.has_turn = True
        try:
            yield
        finally:
            _this_thread.has_turn = False


@contextlib.contextmanager
def one_at_a_time(work: Hashable) -> Iterator[None]:
    """For work that gives up the turn midway, and that another pack should wait for."""
    lock = _locks.setdefault(work, threading.Lock())
    with waiting():
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    if not getattr(_this_thread, "has_turn", False):
        yield
        return
    _this_thread.has_turn = False
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()
        _this_thread.has_turn = True
