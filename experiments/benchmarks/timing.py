"""Time one command as a user would meet it: a process of its own, start-up and logging included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import td_deep


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    output: str


def time_command(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError((errors.read().strip() or output.read().strip()).splitlines()[-1])
        return Timing(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output.read())


@dataclass(frozen=True)
class Training:
    command: Timing
    steps_per_second: float  # of all runs together, set-up and compiling aside; logging counts
    episode_return: float
    device_bytes: int | None
    route: str


def time_training(overrides: Sequence[str], environment: Mapping[str, str] | None = None) -> Training:
    with tempfile.TemporaryDirectory() as out:
        timing = time_command(
            [sys.executable, "-m", "td_deep", *overrides, f"out={out}", "debug=true"], environment
        )
        results = td_deep.load(out)
        runs, packs = results.runs, results.provenance
    totals, setups = ([pack[key] for pack in packs] for key in ("seconds", "setup_seconds"))
    # On a GPU, a cohort's packs train at the same time.
    seconds = sum(totals) - sum(setups) if packs[0]["device"] == "cpu" else max(totals) - min(setups)
    device_bytes = max((pack["device_bytes"] for pack in packs if "device_bytes" in pack), default=None)
    return Training(
        timing, runs["steps"].sum() / seconds, runs["episode_return"].mean(), device_bytes, packs[0]["route"]
    )


def print_row(*cells: object) -> None:
    """As Markdown, ready for the docs."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|" + "---|" * len(titles))
