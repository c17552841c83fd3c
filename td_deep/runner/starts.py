"""Find the stored states that runs can go on from."""

import functools
from collections.abc import Hashable, Iterator, Sequence

from td_deep.assembly import identity
from td_deep.assembly.assembler import Blueprint
from td_deep.results.records import Basis
from td_deep.results.states import Start, StateFile, index_of
from td_deep.runner.basis import computes_alike, diagnostics_of
from td_deep.runner.building import Member, training_id_of
from td_deep.runner.options import Options


@functools.lru_cache(maxsize=2**12)
def _training_id_of(blueprint: Blueprint) -> str:
    return training_id_of(blueprint.condition)


def training_id(member: Member) -> str:
    return f"{_training_id_of(member[0])}/{member[1]}"


def _branching_point(member: Member) -> tuple[str, int] | None:
    """The parent's training id, and the step."""
    parent = member[0].condition.config.get("parent")
    return parent and (f"{parent['training_id']}/{member[1]}", parent["step"])


class Starts:
    """`logged` says that the runs are to have curves, which a state must then bring along."""

    def __init__(self, files: Sequence[StateFile], options: Options, logged: bool) -> None:
        self.index, self.options, self.logged = index_of(files), options, logged

    def key(self, member: Member, until: int) -> Hashable:
        """Equal for runs that can go on together from their latest states."""
        latest = max(self._places(member, until), default=None) if self.index else None
        return latest, _branching_point(member)

    def shared(self, members: Sequence[Member], until: int) -> Iterator[Start]:
        """Those of all these runs at a step up to `until`, the latest first."""
        each = []
        for member in members:
            each.append(self._places(member, until))
            if not each[-1]:
                return
        for key in sorted(set(each[0]).intersection(*each), reverse=True):
            yield Start(key[0], [places[key] for places in each])

    def has_only_other_codes(self, member: Member) -> bool:
        found = self._all_of(member)
        return bool(found) and not any(self._is_trusted(*each) for each in found)

    def _places(self, member: Member, until: int) -> dict[tuple[int, str, str], tuple[StateFile, int]]:
        return {
            (file.label.step, file.label.points if self.logged else "", file.label.layout): (file, row)
            for file, row, whose in self._all_of(member)
            if file.label.step <= until
            and self.options.route in ("auto", file.label.route)
            and (not self.logged or _is_logged_alike(file, row, whose))
            and self._is_trusted(file, row, whose)
        }

    def _all_of(self, member: Member) -> list[tuple[StateFile, int, Member]]:
        """Each with the run that it is a state of: this one, or the parent that it branches from."""
        blueprint, seed = member
        names = training_id(member), identity.run_id(blueprint.condition.id, seed)
        own = [(file, file.rows[name], member) for name in names for file in self.index.get(name, ())]
        if (point := _branching_point(member)) is None or blueprint.parent is None:
            return own
        name, step = point
        files = (file for file in self.index.get(name, ()) if file.label.step == step)
        return [(file, file.rows[name], (blueprint.parent, seed)) for file in files] + own

    def _is_trusted(self, file: StateFile, row: int, member: Member) -> bool:
        return self.options.reuse == "any" or is_of_this_code(file, row, member)


def is_of_this_code(file: StateFile, row: int, member: Member) -> bool:
    """Whether today's code would give this state, of the run or of the parent that it branches from."""
    (blueprint, seed), label = member, file.label
    if not label.bases:
        return False
    whose = (
        blueprint.parent if blueprint.parent and label.training_ids[row] != training_id(member) else blueprint
    )
    return computes_alike(Basis(*label.bases[row]), (whose, seed), str(label.route))


def _is_logged_alike(file: StateFile, row: int, member: Member) -> bool:
    if not file.label.training_ids:  # it is a checkpoint of this very run
        return True
    blueprint, seed = member
    # A rule's metrics are means over the last interval of logging, which a shorter run's end would cut.
    is_shorter = file.label.run_ids[row] != identity.run_id(blueprint.condition.id, seed)
    if (
        is_shorter
        and blueprint.run.monitor.rule_metrics
        and file.label.step > blueprint.timetable.log_points()[-2]
    ):
        return False
    if blueprint.metrics_hash() and not (
        file.label.bases and Basis(*file.label.bases[row]).scoring == diagnostics_of(blueprint)[0]
    ):
        return False
    return bool(file.label.diagnostics == blueprint.condition.config["diagnostics"])
