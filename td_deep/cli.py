"""The `td-deep` command."""

import gc
import sys

from td_deep.commands import COMMANDS, run_command
from td_deep.core.errors import InputError


def main() -> None:
    # Importing torch makes so many objects that looking them over for garbage slows every short job.
    gc.set_threshold(200_000)
    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in COMMANDS:
            run_command(arguments[0], arguments[1:])
        else:
            from td_deep.sweep.sweeper import run_hydra

            run_hydra(arguments)
    except InputError as error:
        print(f"td-deep: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        raise SystemExit(130) from None
