"""Whatever goes wrong on a GPU, its runs go on elsewhere from their checkpoint."""

import gc
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from td_deep.compiler.gpu.driver import DriverError
from td_deep.core import python_lock
from td_deep.core.errors import InputError, one_line
from td_deep.runner import gpus, interrupts
from td_deep.runner.loop import Say
from td_deep.runner.options import Options
from td_deep.runner.plan import Pack, halves, make_packs

T = TypeVar("T")
FEW_RUNS = 64  # if no more than these fit in a GPU's memory, the CPU is as quick
LONGEST_CAUSE = 200  # characters


def wherever_it_works(pack: Pack, options: Options, say: Say, do: Callable[[Pack], T]) -> list[T]:
    """What `do` gives for the pack, or for each of the parts that it was moved in."""
    device, elsewhere = pack.device, options.device
    if device.type != "cuda":
        return [do(pack)]
    if device not in gpus.lost:
        try:
            return [do(pack)]
        except InputError:
            raise
        except Exception as error:
            if options.debug:
                raise
            # What follows comes after this block, which holds on to the failed attempt's memory.
            cause, is_full = (
                one_line(error)[:LONGEST_CAUSE],
                bool(re.search("out.of.memory", str(error), re.I)),
            )
            if not is_full and (isinstance(error, DriverError) or not gpus.responds(device)):
                gpus.lost.setdefault(device, cause)
        found: list[T] = []
        for half in halves(pack) if is_full and len(pack.members) > FEW_RUNS else ():
            gc.collect()  # an engine refers to itself, so the last one still holds its memory
            found += wherever_it_works(half, options, say, do)
        if found:
            return found
        if device not in gpus.lost:
            elsewhere = "cpu"
            _say_once(
                say,
                (device, cause.partition(":")[0]),
                f"A pack failed on {device} ({cause}), so it goes on on the CPU.",
            )
    report_lost(say)
    runs = dict(zip(pack.run_ids, pack.members, strict=True))
    found = []
    for part in make_packs(runs, replace(options, device=elsewhere), {})[0]:
        moved = replace(part, after=pack.after, follow_up=pack.follow_up)
        if moved.device.type == "cuda":
            found += wherever_it_works(moved, options, say, do)
            continue
        with python_lock.one_at_a_time(
            "moved to the CPU"
        ):  # each may take all the memory that a pack can have
            interrupts.obey()
            found.append(do(moved))
    return found


def report_lost(say: Say) -> None:
    for device, cause in list(gpus.lost.items()):
        _say_once(
            say, device, f"{device} has failed ({cause}). Its runs go on without it, with nothing lost."
        )


def _say_once(say: Say, fault: object, text: str) -> None:
    if fault not in gpus.reported:
        gpus.reported.add(fault)
        say(text)
