"""Train packs in this process, side by side: one compiles or is logged while another trains."""

import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import torch
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from td_deep.core import python_lock
from td_deep.runner import gpus, interrupts
from td_deep.runner.loop import Periodic
from td_deep.runner.options import Options
from td_deep.runner.plan import GPU_SHARE, Pack
from td_deep.runner.worker import LIVE_VIEW_SECONDS, train_pack
from td_deep.views.publishing import PublishedFolder
from td_deep.views.text import duration, plural

LARGE_PACK = 5 * 10**7  # bytes
SHARED_BYTES = 10**9  # for all the packs on a device at once, unless one alone is larger, or memory_gb is set
PACKS_PER_GPU = 8
PROGRESS_SECONDS = 15.0  # between lines of progress where there is no bar, at least
FULL = 4  # runs for each multiprocessor


def speaker(options: Options) -> Console:
    return Console(
        stderr=True, quiet=options.quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def train_here(packs: Sequence[Pack], folder: PublishedFolder, options: Options) -> None:
    console = speaker(options)
    publishing = Periodic(LIVE_VIEW_SECONDS, folder.publish)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Training", total=sum(len(pack.members) for pack in packs))
        done: dict[Pack, float] = {}
        finished: list[Pack] = []

        def say_how_far() -> None:
            [task] = progress.tasks
            if not console.is_terminal and task.time_remaining:
                console.print(f"{task.percentage:.0f}% done, and about {duration(task.time_remaining)} left.")

        telling = Periodic(PROGRESS_SECONDS, say_how_far)

        def train(pack: Pack) -> None:
            def report(share: float) -> None:
                progress.advance(bar, (share - done.get(pack, 0)) * len(pack.members))
                done[pack] = share
                telling.do_if_due()
                telling.seconds = max(PROGRESS_SECONDS, (progress.tasks[0].elapsed or 0) / 10)

            began = time.perf_counter()
            train_pack(pack, folder, options, console.print, report)
            report(1)
            finished.append(pack)
            if pack.bytes > LARGE_PACK:
                gc.collect()  # an engine refers to itself, and must be gone before the next one starts
            if options.verbose:
                console.print(
                    f"Pack {len(finished)} of {len(packs)}: {plural(len(pack.members), 'run')} "
                    f"in {time.perf_counter() - began:.1f} s"
                )
            if len(finished) < len(packs):
                publishing.do_if_due()

        sociable = [pack for pack in packs if _is_sociable(pack)]
        if len(sociable) > 1:
            _side_by_side(sociable, train, options)
        for pack in packs:
            if pack not in done:
                train(pack)


def _is_sociable(pack: Pack) -> bool:
    """Only generated code leaves Python free while it runs, and an outside environment may mind threads."""
    return pack.route == "native" and not pack.first.task.environment.on_host


def _has_room(pack: Pack, running: Sequence[Pack], options: Options) -> bool:
    neighbors = [other for other in running if other.device == pack.device]
    room, most = float(SHARED_BYTES), torch.get_num_threads() + 1
    if pack.device.type == "cuda":
        card = gpus.card(pack.device)
        is_full = sum(len(other.members) for other in neighbors) >= FULL * card.multiprocessors
        # A second pack gets ready while the first trains.
        room, most = GPU_SHARE * card.bytes, 2 if is_full else PACKS_PER_GPU
    fits = pack.bytes + sum(other.bytes for other in neighbors) <= (options.memory_gb or room / 1e9) * 1e9
    return not neighbors or (fits and len(neighbors) < most)


def _side_by_side(packs: Sequence[Pack], train: Callable[[Pack], None], options: Options) -> None:
    def in_turn(pack: Pack) -> None:
        with python_lock.taken():
            train(pack)

    waiting = list(packs)
    running: dict[Future[None], Pack] = {}
    try:
        with ThreadPoolExecutor(len(packs)) as threads:  # which are made only as they are needed
            try:
                while waiting or running:
                    for device in dict.fromkeys(pack.device for pack in waiting):
                        for pack in [pack for pack in waiting if pack.device == device]:
                            if not _has_room(pack, list(running.values()), options):
                                break
                            waiting.remove(pack)
                            running[threads.submit(in_turn, pack)] = pack
                    with interrupts.held():
                        over, _ = wait(running, 0.1, FIRST_COMPLETED)
                    for future in over:
                        del running[future]
                        future.result()
            except BaseException:
                interrupts.requested.set()  # so that the others save their checkpoints and stop
                raise
    finally:
        interrupts.requested.clear()
