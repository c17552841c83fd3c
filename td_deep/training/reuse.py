"""Which finished runs may stand in for training them again: those that this code would repeat.

What other code would do cannot be read off its source. So of the runs that it finished, one of each
condition and verdict trains again as a witness, and the rest are kept if that one repeats to the bit.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from td_deep.report.text import plural
from td_deep.results import provenance
from td_deep.results.packs import BY_EPISODE, BY_STEP, Run
from td_deep.results.storage import FORMAT, read_archive
from td_deep.training.options import Options

LIBRARIES = ("torch", "numpy", "llvmlite", "gymnasium")  # whose versions can change a result


@dataclass
class Review:
    """Run ids, by what is to be done."""

    new: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    vouched: list[str] = field(default_factory=list)  # kept, since their witness repeated
    foreign: list[str] = field(default_factory=list)  # kept, though other code made them
    other_route: list[str] = field(default_factory=list)
    differing: list[str] = field(default_factory=list)
    witnesses: list[str] = field(default_factory=list)
    on_hold: list[str] = field(default_factory=list)  # until their witness has trained

    @property
    def to_train(self) -> list[str]:
        return [*self.new, *self.other_route, *self.differing, *self.witnesses]

    def lines(self, options: Options) -> Iterator[str]:
        said = {
            "Already finished there, and kept as logged then": self.kept,
            "Finished by other code, and kept, since a run like them repeats to the bit": self.vouched,
            "Finished by other code, and kept unchecked, as reuse=any asks": self.foreign,
            f"Finished on another route, so training again on {options.route}": self.other_route,
            "Finished by other code, whose results do not repeat, so training again": self.differing,
            "Finished by other code, so training again to see whether the results repeat": self.witnesses,
            "To be kept if those repeat": self.on_hold,
        }
        yield from (f"{text}: {plural(len(runs), 'run')}." for text, runs in said.items() if runs)
        if self.differing or self.witnesses:
            yield "Their earlier results stay in the folder. With reuse=any they would be used as they are."


def review(run_ids: Iterable[str], stored: Mapping[str, Run], options: Options) -> Review:
    found, doubtful = Review(), defaultdict(list)
    for run_id in run_ids:
        if (run := stored.get(run_id)) is None:
            found.new.append(run_id)
        elif options.route not in ("auto", run.pack.provenance.get("route")):
            found.other_route.append(run_id)
        elif is_ours(run):
            found.kept.append(run_id)
        elif options.reuse == "any":
            found.foreign.append(run_id)
        elif run.pack.format < FORMAT:  # verdicts had another definition
            found.differing.append(run_id)
        else:
            doubtful[_kind(run)].append(run_id)
    retrained = (run for run in stored.values() if doubtful and run.replaces and is_ours(run))
    witnesses = {_kind(run.replaces): run for run in retrained if run.replaces}
    for kind, runs in doubtful.items():
        if kind not in witnesses:
            found.witnesses.append(runs[0])
            found.on_hold += runs[1:]
        elif _repeats(witnesses[kind]):
            found.vouched += runs
        else:
            found.differing += runs
    return found


def is_ours(run: Run) -> bool:
    here = provenance.collect()["versions"]
    same_libraries = all(here.get(name, version) == version for name, version in _libraries(run))
    return same_libraries and run.code == provenance.code_fingerprint()


def _libraries(run: Run) -> tuple[tuple[str, str], ...]:
    versions = run.pack.provenance.get("versions", {})
    return tuple((name, versions[name]) for name in LIBRARIES if name in versions)


def _kind(run: Run) -> Hashable:
    return run.code, _libraries(run), run.row["condition"], run.row["verdict"]


def _repeats(run: Run) -> bool:
    assert run.replaces is not None
    old, new = (_numbers(each) for each in (run.replaces, run))
    return str(sorted(run.row.items())) == str(sorted(run.replaces.row.items())) and all(
        np.array_equal(old[name], new.get(name, ()), equal_nan=True) for name in old
    )


def _numbers(run: Run) -> dict[str, np.ndarray]:
    """Its final weights, and the curves that it logged at every point."""
    kinds = ("parameters", BY_STEP[0], *BY_EPISODE)
    arrays = {
        name: values for kind in kinds for name, values in read_archive(run.pack.path, f"{kind}/")[1].items()
    }
    return {name: values[run.position] for name, values in arrays.items()}
