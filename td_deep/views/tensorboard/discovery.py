"""The results folders behind what TensorBoard was told to show."""

import os
from collections.abc import Iterator
from pathlib import Path

MARKER = "td_deep.json"
_NO_FOLDERS_INSIDE = {"tensorboard", "packs", "progress", "checkpoints", "states", "report", "study"}


def roots(logdir: str | None, spec: str | None) -> dict[Path, str]:
    """Each directory, with the name that `--logdir_spec` gave it, if any."""
    found = {}
    for part in [logdir] if logdir else filter(None, (spec or "").split(",")):
        is_named = not logdir and ":" in part and not os.path.isabs(part)
        name, path = part.split(":", 1) if is_named else ("", part)
        found[Path(path).expanduser().absolute()] = name
    return found


def results_folders(named_roots: dict[Path, str]) -> Iterator[tuple[str, Path]]:
    """At any depth, and through links. Each has a name of its own."""
    seen: set[Path] = set()
    names: set[str] = set()
    for root, given in named_roots.items():
        for place, folder in _walk(root, seen):
            way = [part for part in place.relative_to(root).parts if part != "tensorboard"]
            is_inside = not given and (root / MARKER).is_file()
            name = "/".join([*filter(None, [given]), *[root.name] * is_inside, *way]) or folder.name
            name = str(folder) if name in names else name
            names.add(name)
            yield name, folder


def _walk(place: Path, seen: set[Path]) -> Iterator[tuple[Path, Path]]:
    real = Path(os.path.realpath(place))
    # It may be a results folder's tensorboard/, or one run in that.
    own = next((each.parent for each in (real, real.parent) if each.name == "tensorboard"), real)
    is_results = os.path.isfile(own / MARKER)
    if is_results:
        real = own
    if real in seen:
        return
    seen.add(real)
    if is_results:
        yield place, real
    try:
        inside = sorted(each.name for each in os.scandir(real) if each.is_dir() and each.name[0] != ".")
    except OSError:
        return
    for name in inside:
        if not (is_results and name in _NO_FOLDERS_INSIDE):
            yield from (
                (place / found.relative_to(real), folder) for found, folder in _walk(real / name, seen)
            )
