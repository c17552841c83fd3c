"""What a condition computes, as a hash: its traced step, its tensors, and the code that measures it.

Whatever globals, closures or files went into these, equal hashes mean equal results. They are the same
whatever a run's `steps` and its logging.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Hashable
from dataclasses import replace

import torch
from torch import Tensor

from td_deep.assembly import identity
from td_deep.assembly.modules import without_comments
from td_deep.assembly.outside import environment_hash
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.assembly.theory import method_of, why_no_theory
from td_deep.assembly.transcript import content_hash, transcript, weights_hash
from td_deep.compiler import cache
from td_deep.core.trees import Weights, flatten, skeleton
from td_deep.engines.phases import Run, Timetable
from td_deep.results import provenance

# All that these do to a result shows in the traced step and its tensors, or they do nothing to it.
_TRACED = (
    *("agent/", "problems/", "assembly/", "inputs/", "runner/", "compiler/gpu/", "metrics/catalog.py"),
    *("exact/words.py", "exact/remedies.py", "exact/analysis.py", "core/invocation.py", "core/locations.py"),
    *("extend.py", "testing.py", "__init__.py"),
)
_YET_ON_THE_HOST = (
    *("agent/networks/initial.py", "inputs/dataset.py", "assembly/theory.py", "assembly/playing.py"),
    *(f"problems/{name}.py" for name in ("hosted", "worlds", "cloning", "atari")),
    *(
        f"runner/{name}.py"
        for name in ("outcome", "snapshots", "follow_ups", "branching", "hosting", "hosts")
    ),
    *(f"runner/{name}.py" for name in ("logbook", "loop", "recorder", "checkpoints")),
)
LARGE = 1024  # elements of a table, whose hash is remembered

Parts = tuple[Settings, Task, Run, Timetable, tuple[Weights, Weights]]  # with the first weights of seed 0
Wire = Callable[[], Run]


def _remembered(make: Callable[[], str], *key: object) -> str:
    """For as long as td_deep's files stay as they are."""
    name = cache.key("hash", provenance.code_fingerprint(), *key)
    if (stored := cache.read(name)) is None:
        cache.write(name, stored := make().encode())
    return stored.decode()


@functools.cache
def host_code_hash() -> str:
    """Of td_deep's code that has a hand in results and is not traced: the generator, and what measures."""

    def make() -> str:
        names = provenance.training_files()
        counted = (name for name in names if name in _YET_ON_THE_HOST or not name.startswith(_TRACED))
        sources = (without_comments(provenance.PACKAGE / name) for name in counted)
        return hashlib.sha256(b"\0".join(sources)).hexdigest()

    return _remembered(make)


class Hasher:
    """For the conditions of one launch. What they share is done once."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, str] = {}
        self._tables: dict[int, tuple[str, Tensor]] = {}
        self._environment = functools.cache(environment_hash)

    def of(self, condition: Parts, wire: Wire, name: str | None) -> str:
        """`wire` gives the run under default logging. `name` is the id of a condition of built-in parts."""
        settings, task, run, timetable, initial = condition
        rhythm = replace(timetable, steps=0, log_every=0, snapshots=1)

        def step() -> str:
            usual = wire()
            source = usual.agent.source.miniature(2**62)
            return transcript(replace(usual, agent=replace(usual.agent, source=source)), rhythm, initial)[0]

        if (kind := (skeleton(run), rhythm)) not in self._steps:
            self._steps[kind] = _remembered(step, torch.__version__, name) if name else step()
        solved = ("/monitor/", *["/agent/source/"] * settings.expected)
        tensors = {
            path: self._content(leaf, path.startswith(solved))
            for path, leaf in flatten(replace(run, evaluator=None)).items()
        }
        method = None if why_no_theory(settings, task) else replace(method_of(settings), updates=0)
        found = [
            self._steps[kind],
            repr(rhythm),
            tensors,
            weights_hash(initial),
            self._environment(task),
            repr(method),
        ]
        return identity.digest("", found)

    def of_metrics(self, run: Run, timetable: Timetable, initial: tuple[Weights, Weights]) -> str:
        if not run.monitor.functions:
            return ""
        small = replace(run, agent=replace(run.agent, source=run.agent.source.miniature(2)), evaluator=None)
        if (kind := skeleton(small)) not in self._steps:
            self._steps[kind] = transcript(small, timetable, initial)[0]
        return self._steps[kind]

    def _content(self, tensor: Tensor, is_solved: bool) -> str:
        if id(tensor) in self._tables:
            return self._tables[id(tensor)][0]
        found = _roughly(tensor) if is_solved and tensor.is_floating_point() else content_hash(tensor)
        if tensor.numel() > LARGE:
            self._tables[id(tensor)] = found, tensor
        return found


def _roughly(tensor: Tensor) -> str:
    """A linear solver's last digits depend on the processor. Dividing by π keeps round numbers off a tie."""
    largest = float(tensor.abs().max()) if tensor.numel() else 0.0
    shares = (tensor.double() * (1e7 / math.pi / (largest or 1))).nan_to_num().round().long()
    return f"{largest / math.pi:.7g} {content_hash(shares)}"
