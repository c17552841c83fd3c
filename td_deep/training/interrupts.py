"""Hold a request to stop until the runs' state is whole again, so that it can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

# Set in the main thread, which alone gets signals, to stop the packs that other threads train.
requested = threading.Event()


class Torn(KeyboardInterrupt):
    """A second Ctrl-C, which did not wait."""


@contextlib.contextmanager
def held() -> Iterator[None]:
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
        yield
    finally:
        for number in taken:
            signal.signal(number, usual[number])
    if received or requested.is_set():
        raise KeyboardInterrupt
