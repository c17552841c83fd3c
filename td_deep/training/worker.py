"""See one pack through to the results folder, whatever goes wrong in it."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from td_deep.core.errors import InputError
from td_deep.results.folder import Folder
from td_deep.results.records import PackRecord
from td_deep.training import outcome, routes
from td_deep.training.options import Options
from td_deep.training.plan import Pack
from td_deep.training.trainer import Trainer


def train_pack(
    pack: Pack, folder: Folder, options: Options, say: Callable[[str], None], report: Callable[[float], None]
) -> None:
    with folder.lock(pack.id):
        if folder.finished().issuperset(pack.run_ids):  # by another process, while this one waited
            return
        began = time.perf_counter()
        provenance: dict[str, Any] = {"device": _device_name(pack.device), "route": pack.route}
        try:
            with routes.computing_on(pack.device, pack.first.settings.training.precision):
                engine = routes.start_engine(
                    pack.members, pack.device, pack.route, options.route == "auto", say
                )
                provenance["route"] = engine.route
                setup_seconds = time.perf_counter() - began
                record = Trainer(pack, engine, folder, options).train(report)
                setup_seconds += engine.compile_seconds
                if pack.device.type == "cuda":
                    provenance["device_bytes"] = torch.cuda.max_memory_allocated()
        except InputError:
            raise
        except Exception as error:
            if options.debug:
                raise
            if len(pack.members) > 1 and _may_be_one_runs_fault(error):
                middle = len(pack.members) // 2
                for members in (pack.members[:middle], pack.members[middle:]):
                    train_pack(replace(pack, members=members), folder, options, say, report)
                return
            errors = dict.fromkeys(range(len(pack.members)), f"{type(error).__name__}: {error}")
            rows, nothing = outcome.outcomes(pack, None, errors), outcome.NO_SERIES
            record = PackRecord(pack.id, rows, nothing, nothing, nothing, {}, {})
            setup_seconds = 0.0
        seconds = {"seconds": time.perf_counter() - began, "setup_seconds": setup_seconds}
        folder.save(replace(record, provenance=provenance | seconds))


def _may_be_one_runs_fault(error: Exception) -> bool:
    """In lockstep, one run's bad index stops them all; and fewer runs may fit where many did not."""
    return isinstance(error, IndexError | torch.OutOfMemoryError) or "out of bounds" in str(error)


def _device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
