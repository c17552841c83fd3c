"""A run and the branches that left it at one step, from whichever folders hold them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from td_deep.core.errors import InputError
from td_deep.results.digits import spaced, step_number
from td_deep.results.grid import Grid, changes
from td_deep.results.packs import StoredRun
from td_deep.results.store import MANIFEST, Store
from td_deep.views.overview import Overview
from td_deep.views.wording import filled_columns


class Member(NamedTuple):
    name: str  # "parent", or what a branch changed
    run: StoredRun
    home: Overview


class Family(NamedTuple):
    parent_id: str
    step: int
    parent: Member | None  # None if its folder is not to be found
    branches: list[Member]

    @property
    def members(self) -> list[Member]:
        return [*filter(None, [self.parent]), *self.branches]

    @property
    def title(self) -> str:
        whose = self.parent_id
        if self.parent:
            row = self.parent.run.row
            whose = f"seed {row['seed']} of {spaced(self.parent.home.grid.labels[row['condition']])}"
        return f"Branches of {whose}, from step {step_number(self.step)}"

    def table(self) -> dict[str, list[str]]:
        scores = list(dict.fromkeys(name for member in self.members for name in member.home.scores))
        cells = filled_columns([each.home.run_cells([each.run], scores)[0] for each in self.members])
        horizons = [step_number(member.run.row["steps"]) for member in self.members]
        return {"within steps": horizons} | cells if len(set(horizons)) > 1 else cells


def relatives(path: Path) -> list[Path]:
    """The folders that this one records, and those where `td-deep branch` puts branches by default."""
    path, recorded = path.resolve(), Store(path).manifest().relatives
    above = [path.parent.parent] if path.parent.name == "branches" else []
    found = [*(path / way for way in recorded), *sorted(path.glob("branches/*")), *above]
    return list(dict.fromkeys(each.resolve() for each in found if os.path.isfile(each / MANIFEST)))


def read_relatives(folders: Iterable[Path]) -> list[Overview]:
    """One that is damaged is left out, so that it takes no other folder's views with it."""
    found = []
    for path in dict.fromkeys(relative for folder in folders for relative in relatives(folder)):
        with suppress(InputError):
            found.append(Overview.of(path, Store(path).contents()))
    return found


def families(own: Overview, others: Sequence[Overview]) -> list[Family]:
    """Those with a parent or a branch among `own`'s runs."""
    homes = {run_id: home for home in (*others, own) for run_id in home.results.stored}
    groups = defaultdict(list)
    for run_id, home in homes.items():
        run = home.results.stored[run_id]
        condition = home.grid.conditions[run.row["condition"]]
        if (parent := condition.config.get("parent")) and own in (home, homes.get(parent["run"])):
            groups[parent["run"], parent["step"]].append((condition, run, home))
    found = []
    for (parent_id, step), group in groups.items():
        telling = Grid({condition.id: condition for condition, _, _ in group}).telling
        branches = [
            Member(" ".join(changes(condition.config, telling)) or "unchanged", run, home)
            for condition, run, home in group
        ]
        there = homes.get(parent_id)
        elder = Member("parent", there.results.stored[parent_id], there) if there else None
        found.append(Family(parent_id, step, elder, branches))
    return found
