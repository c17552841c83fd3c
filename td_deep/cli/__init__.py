"""The `td-deep` command."""

import difflib
import gc
import io
import os
import sys
import traceback

from td_deep.cli.commands import COMMANDS, run_command
from td_deep.core.errors import InputError
from td_deep.core.invocation import TYPED

CRASH = 70  # the exit status where Python's own, 1, would mean a finding


def _refuse_a_misspelled_command(arguments: list[str]) -> None:
    if arguments and arguments[0].isalpha():
        names = sorted([*COMMANDS, "falsify"])
        close = difflib.get_close_matches(arguments[0].lower(), names, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the commands are {', '.join(names)}"
        raise InputError(f"{arguments[0]}: cannot be read as key=value, nor as a command; {hint}")


def main() -> None:
    # Importing torch makes so many objects that looking them over for garbage slows every short job.
    gc.set_threshold(200_000)
    # PyTorch's idle threads would otherwise spin on the cores that compile and train.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a console that lacks γ
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    typed = TYPED.set(arguments if command in (None, "branch") else None)
    try:
        if arguments[:1] == ["falsify"]:
            from td_deep.cli.falsify import main as falsify

            falsify(arguments[1:])
        elif command:
            run_command(command, arguments[1:])
        else:
            _refuse_a_misspelled_command(arguments)
            from td_deep.cli.sweeper import run_hydra

            run_hydra(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"td-deep: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        raise SystemExit(130) from None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        raise SystemExit(141) from None
    except Exception:
        if arguments[:1] not in (["falsify"], ["verify"]):
            raise
        traceback.print_exc()
        raise SystemExit(CRASH) from None
    finally:
        TYPED.reset(typed)
