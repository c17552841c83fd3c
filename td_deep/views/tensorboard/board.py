"""`td-deep board`: TensorBoard, with the Divergence tab first."""

import os
import threading
from pathlib import Path

from tensorboard import default, program

from td_deep.core.errors import InputError
from td_deep.views.tensorboard.plugin import DivergencePlugin


def serve(out: str, host: str, port: int | None) -> None:
    """Until Ctrl-C. `out` may still be empty, since a sweep may be about to start."""
    if not os.path.isdir(out):
        raise InputError(f"{out}: no such folder")
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"port: should be from 0 to 65535, not {port}")
    others = [plugin for plugin in default.get_plugins() if plugin is not DivergencePlugin]
    board = program.TensorBoard([DivergencePlugin, *others])
    # The Python loader, since the other one is a process that a kill would leave behind.
    board.configure([""], logdir=str(Path(out).absolute()), host=host, port=port, load_fast="false")
    try:
        address = board.launch()
    except program.TensorBoardServerException as error:
        raise InputError(f"port: {error.msg}") from None
    print(f"The Divergence tab: {address}#{DivergencePlugin.plugin_name}\nCtrl-C stops it.", flush=True)
    try:
        threading.Event().wait()
    except KeyboardInterrupt:
        return
