"""Hold a request to stop until the runs' state is whole again, so that it can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

# Set in the main thread, which alone gets signals, to stop the packs that other threads train.
requested = threading.Event()
_is_finishing = ContextVar("is_finishing", default=False)


class Torn(KeyboardInterrupt):
    """A stop that left the state in the middle of a step, as a second Ctrl-C does."""


def obey() -> None:
    if requested.is_set():
        raise KeyboardInterrupt


@contextlib.contextmanager
def finishing() -> Iterator[None]:
    """Work that a request to stop, which has been heard or will be, does not cut short."""
    token = _is_finishing.set(True)
    try:
        yield
    finally:
        _is_finishing.reset(token)


@contextlib.contextmanager
def held() -> Iterator[None]:
    if _is_finishing.get():
        yield
        return
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received:
            raise Torn
        received.append(number)

    # A handler of someone else's, such as a launcher's, is left alone.
    usual: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    in_charge = threading.current_thread() is threading.main_thread()
    taken = [number for number, handler in usual.items() if in_charge and signal.getsignal(number) == handler]
    for number in taken:
        signal.signal(number, note)
    try:
        with finishing():
            yield
    except Exception:
        if received:  # the fault would be survived, and the request forgotten
            raise Torn from None
        raise
    finally:
        for number in taken:
            signal.signal(number, usual[number])
    if received:
        raise KeyboardInterrupt
    obey()
