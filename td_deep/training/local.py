"""Train packs in this process."""

import gc
import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from td_deep.report.text import plural
from td_deep.results.folder import Folder
from td_deep.training.options import Options
from td_deep.training.plan import Pack
from td_deep.training.trainer import LIVE_VIEW_SECONDS, Chore
from td_deep.training.worker import train_pack

LARGE_PACK = 5 * 10**7  # bytes


def speaker(options: Options) -> Console:
    return Console(
        stderr=True, quiet=options.quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def train_here(packs: Sequence[Pack], folder: Folder, options: Options) -> None:
    console = speaker(options)
    publishing = Chore(LIVE_VIEW_SECONDS, folder.publish)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar, done = progress.add_task("Training", total=sum(len(pack.members) for pack in packs)), 0
        for number, pack in enumerate(packs, 1):
            size, began = len(pack.members), time.perf_counter()

            def report(share: float, done: int = done, size: int = size) -> None:
                progress.update(bar, completed=done + share * size)

            train_pack(pack, folder, options, console.print, report)
            if pack.bytes > LARGE_PACK:
                gc.collect()  # an engine refers to itself, and must be gone before the next one starts
            done += size
            if not console.is_terminal:
                console.print(
                    f"Pack {number} of {len(packs)}: {plural(size, 'run')} "
                    f"in {time.perf_counter() - began:.1f} s"
                )
            if number < len(packs):
                publishing.do_if_due()
