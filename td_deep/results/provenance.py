"""What made a result: code, libraries and hardware. Never a host's or a user's name."""

import functools
import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]
_NO_EFFECT_ON_TRAINING = {
    *("results", "views", "sweep", "tools", "cli", "api.py", "sb3.py", "experiments", "conf"),
}
_ENVIRONMENT = ("code", "versions", "git", "working_folder_git", "hardware", "device", "route")
_LIBRARIES = (
    "td-deep",
    "torch",
    "numpy",
    "scipy",
    "llvmlite",
    "hydra-core",
    "gymnasium",
    "minari",
    "ale-py",
    "mujoco",
)


def training_files(package: Path = PACKAGE) -> list[str]:
    names = sorted(path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py"))
    return [name for name in names if name.split("/")[0] not in _NO_EFFECT_ON_TRAINING]


@functools.cache
def code_fingerprint(package: Path = PACKAGE) -> str:
    """A hash of the source files that affect training, the same in a checkout and in a wheel."""
    digest = hashlib.sha256()
    for name in training_files(package):
        lines = (package / name).read_bytes().splitlines()  # whatever line endings git checked out
        digest.update(b"\n".join([name.encode(), *lines, b"\0"]))
    return digest.hexdigest()[:16]


@functools.cache
def collect() -> dict[str, Any]:
    return {
        "code": code_fingerprint(),
        "versions": {"python": platform.python_version()} | _versions(),
        "git": _own_commit(),
        "working_folder_git": git_state(Path.cwd()),
        "hardware": {
            "system": platform.system(),
            "machine": platform.machine(),
            "processor": _processor(),
            "cores": os.cpu_count(),
        },
    }


def environment(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a pack's provenance that a rerun can share."""
    return {name: provenance.get(name) for name in _ENVIRONMENT}


def environments(provenances: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The distinct ones, in order."""
    return list(
        {json.dumps(found, sort_keys=True): found for found in map(environment, provenances)}.values()
    )


def git_state(folder: Path) -> dict[str, Any] | None:
    """The commit checked out, and whether tracked files differ from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        status = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.stdout.splitlines()
    commit = next(line.split()[2].decode() for line in lines if line.startswith(b"# branch.oid"))
    dirty = any(not line.startswith(b"#") for line in lines)
    return None if commit == "(initial)" else {"commit": commit, "dirty": dirty}


def _versions() -> dict[str, str]:
    return {name: found.version for name in _LIBRARIES for found in [*metadata.distributions(name=name)][:1]}


def _own_commit() -> dict[str, Any] | None:
    if (PACKAGE.parent / ".git").exists():
        return git_state(PACKAGE.parent)
    for distribution in metadata.distributions(name="td-deep"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if "vcs_info" in origin:
            return {"commit": origin["vcs_info"]["commit_id"], "dirty": False}
    return None


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # on Linux, platform.processor() does not name the model
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, None) or platform.processor()
