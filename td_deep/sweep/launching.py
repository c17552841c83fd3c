"""Hand packs to one of Hydra's launchers, one job each, and take them up on the other side."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from td_deep.assembly.loading import allow_imports_from
from td_deep.core.errors import InputError
from td_deep.results.provenance import code_fingerprint
from td_deep.results.storage import Scratch
from td_deep.runner import routes
from td_deep.runner.jobs import describe, rebuild
from td_deep.runner.local import train_here
from td_deep.runner.options import Options
from td_deep.runner.plan import Pack
from td_deep.sweep.arguments import quoted_path
from td_deep.views.publishing import PublishedFolder

JOB_FORMAT = 2


def launch_packs(
    make_launcher: Callable[[Path], Any], packs: Sequence[Pack], folder: PublishedFolder, options: Options
) -> None:
    """Each job reads a file of resolved configs, so that editing conf/ while it waits changes nothing."""
    out = folder.path.resolve()
    jobs = []
    for number, pack in enumerate(packs):
        job = {
            "format": JOB_FORMAT,
            "code": code_fingerprint(),
            "number": number,
            "cwd": os.getcwd(),
            "import_from": sys.path,
            "options": asdict(replace(options, out=str(out))),
            **describe(pack),
        }
        path = out / "jobs" / f"{pack.id}.json"
        Scratch(out).write_text(path, json.dumps(job))
        jobs.append([f"job={quoted_path(path)}", f"hydra.sweep.dir={quoted_path(out / 'jobs')}"])
    try:
        for result in make_launcher(out / "jobs").launch(jobs, initial_job_idx=0):
            _ = result.return_value  # raises what the job raised
    except InputError:
        raise
    except Exception as error:
        folder.publish()
        reason = str(error).strip().partition("\n")[0]
        raise SystemExit(
            f"A job did not finish; the same command goes on from here. {type(error).__name__}: {reason}"
        ) from error


def run_job(path: str) -> None:
    job = json.loads(Path(path).read_text())
    if job["format"] != JOB_FORMAT or job["code"] != code_fingerprint():
        raise InputError(f"{path}: was launched by different td_deep code")
    os.chdir(job["cwd"])
    allow_imports_from(job["import_from"])
    options = Options(**job["options"])
    routes.check_device(options)
    folder = PublishedFolder(job["options"]["out"])
    train_here([rebuild(job, options, job["number"])], folder, options)
    folder.publish()
