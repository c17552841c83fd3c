"""Why: remove one suspect at a time, over several seeds, and hold each trial against a control."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import InputError
from td_deep.results.packs import StoredRun
from td_deep.tools.explain.effort import effort_for
from td_deep.tools.explain.lab import Job, Lab, duration, run_seconds
from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.suspects import SUSPECTS, Absent, Case, Removal, Untestable
from td_deep.tools.explain.tally import Tally, blown_within, tally

SEEDS, FEWEST_SEEDS, MOST_SEEDS = 8, 4, 64
SURE_SEEDS = 16  # where the counts are unclear; more only if they are cheap
SIGNIFICANCE = 0.025  # one-sided
COSTLY = 5  # times the control's updates
# Shortened trials last twice as long as three seeds in four needed to blow up, or a quarter of the run.
TYPICAL_SHARE, MARGIN, SHORTEST = 0.75, 2, 0.25
BUDGET_SHARE = 0.6
CONTROL = "unchanged"

# From the strongest to the weakest, since a suspect gets the strongest of its trials'.
Finding = Literal["cause", "unclear", "delays", "not_a_cause", "untested", "absent"]
_STRENGTH: tuple[Finding, ...] = ("cause", "unclear", "delays", "not_a_cause", "untested")


@dataclass(frozen=True)
class Trial:
    change: str
    tally: Tally
    control: Tally  # that it was held against
    p_value: float | None  # None where nothing is random
    finding: Finding
    predicted: str  # by exact theory, which has no say in the finding


@dataclass
class Suspect:
    name: str
    finding: Finding = "untested"
    reason: str = ""  # why it has no trial
    trials: list[Trial] = field(default_factory=list)

    @property
    def telling(self) -> Trial:
        alike = (trial for trial in self.trials if trial.finding == self.finding)
        return min(alike, key=lambda trial: trial.tally.lost / trial.tally.seeds)


def fisher(control: Tally, trial: Tally) -> float:
    """The chance that the trial would lose so few seeds, if the change did nothing."""
    lost, ways = control.lost + trial.lost, math.comb
    fewer = (ways(trial.seeds, own) * ways(control.seeds, lost - own) for own in range(trial.lost + 1))
    return sum(fewer) / ways(control.seeds + trial.seeds, lost)


def judge(control: Tally, trial: Tally, is_exact: bool) -> Finding:
    """With exact runs, one seed says all. Otherwise losses must fall to a third, beyond chance."""
    if trial.failed == trial.seeds:
        return "untested"
    is_large = control.lost > 0 and 3 * trial.lost * control.seeds <= control.lost * trial.seeds
    if is_large and (is_exact or fisher(control, trial) <= SIGNIFICANCE):
        return "cause"
    if is_large or trial.lost < min(3, trial.seeds / 2):
        return "unclear"
    return "delays" if trial.still_rising + trial.still_high > trial.blew_up + trial.failed else "not_a_cause"


class Inquiry:
    def __init__(self, subject: Subject, lab: Lab) -> None:
        self.subject, self.lab = subject, lab
        self.control = lab.build(subject.config, CONTROL)
        self.effort = effort_for(self.control, lab.budget)
        self.steps: int = subject.config["steps"]  # over which the trials and the control are compared
        self.suspects = {name: Suspect(name) for name in SUSPECTS}
        self.removals: dict[str, tuple[Suspect, Removal, Blueprint]] = {}

    def check_budget(self) -> None:
        """The control and one trial, at the least."""
        least = 2 * self.lab.seconds([self._job(CONTROL, self.control, FEWEST_SEEDS)]) / BUDGET_SHARE
        if self.lab.budget is not None and self.lab.budget < least:
            raise InputError(f"budget: the fewest trials of this run need about {duration(least)}")

    def find(self, has_every_action: bool) -> tuple[Tally, list[Suspect]]:
        """What the control did, and what became of each suspect."""
        spare = self.lab.cheap_seconds / (SEEDS * max(run_seconds(self.control), 1e-9))
        if self.effort.shortens_trials:
            self._shorten()
        self._plan(Case(self.subject, self.subject.config | {"steps": self.steps}, has_every_action, spare))
        waiting = sorted(self.removals, key=lambda name: run_seconds(self.removals[name][2]))
        seeds = SEEDS if self.lab.affords(self._jobs(waiting, SEEDS), BUDGET_SHARE) else FEWEST_SEEDS
        jobs = self.lab.within_budget(self._jobs(waiting, seeds), BUDGET_SHARE)
        trials: dict[str, Trial] = {}
        doing = "Removing one suspect at a time"
        while True:
            control, found = self._try(doing, jobs)
            trials |= found
            settled = {self.removals[name][0].name for name in trials if trials[name].finding == "cause"}
            waiting = [
                name
                for name, trial in found.items()
                if trial.finding == "unclear" and self.removals[name][0].name not in settled
            ]
            seeds, doing = 2 * seeds, "More seeds, where the counts are unclear"
            jobs = self._jobs(waiting, seeds)
            if not (waiting and seeds <= MOST_SEEDS and self._is_worth(jobs, seeds)):
                break
        for name, (suspect, _, _) in self.removals.items():
            suspect.trials += [trials[name]] if name in trials else []
        for suspect in self.suspects.values():
            if suspect.trials:
                suspect.finding = min((trial.finding for trial in suspect.trials), key=_STRENGTH.index)
                suspect.reason = "the runs of its trial failed" * (suspect.finding == "untested")
            elif not suspect.reason:
                suspect.reason = "its trial did not fit the budget"
        return control, list(self.suspects.values())

    def _shorten(self) -> None:
        job = self._job(CONTROL, self.control, SEEDS)
        if not self.lab.affords([job], BUDGET_SHARE / 4):
            job = self._job(CONTROL, self.control, FEWEST_SEEDS)
        [runs] = self.lab.train("Running it again unchanged", "trials", [job])
        crossings = np.sort([run.row["diverged_at"] for run in runs])  # those that had none come last
        if not np.isnan(typical := crossings[math.ceil(TYPICAL_SHARE * len(runs)) - 1]):
            self.steps = min(self.steps, math.ceil(max(MARGIN * typical, SHORTEST * self.steps)))

    def _unchanged(self, runs: list[StoredRun]) -> Tally:
        return tally(runs) if self.steps == runs[0].row["steps"] else blown_within(runs, self.steps)

    def _plan(self, case: Case) -> None:
        for name, suspect in self.suspects.items():
            try:
                for removal in SUSPECTS[name](case):
                    blueprint = self.lab.build(removal.config, removal.change)
                    if blueprint.settings.training.gamma != removal.config["gamma"]:
                        raise Untestable("the problem's file fixes the discount")
                    self.removals[removal.change] = suspect, removal, blueprint
            except Absent as reason:
                suspect.finding, suspect.reason = "absent", str(reason)
            except Untestable as reason:
                suspect.reason = str(reason)
            except InputError as refusal:
                suspect.reason = f"its trial was refused ({refusal})"

    def _job(self, name: str, blueprint: Blueprint, seeds: int) -> Job:
        return Job(name, blueprint, self.subject.other_seeds(0, 1 if blueprint.deterministic else seeds))

    def _jobs(self, names: list[str], seeds: int) -> list[Job]:
        jobs = [self._job(CONTROL, self.control, seeds)]
        usual = self.control.timetable.updates * self.steps / self.control.timetable.steps
        for name in names:
            blueprint = self.removals[name][2]
            share = self.effort.costly_share if blueprint.timetable.updates >= COSTLY * usual else 1
            jobs.append(self._job(name, blueprint, max(int(share * seeds), FEWEST_SEEDS)))
        return jobs

    def _is_worth(self, jobs: list[Job], seeds: int) -> bool:
        training = sum(len(job.seeds) / 2 * run_seconds(job.blueprint) for job in jobs)
        is_wanted = seeds <= SURE_SEEDS or training <= 4 * self.lab.cheap_seconds
        return is_wanted and self.lab.seconds(jobs) > 0 and self.lab.affords(jobs, BUDGET_SHARE)

    def _try(self, doing: str, jobs: list[Job]) -> tuple[Tally, dict[str, Trial]]:
        unchanged, *others = self.lab.train(doing, "trials", jobs)
        control, trials = self._unchanged(unchanged), {}
        # What only puts a blow-up off looks good in a shortened trial, so values must be well clear there.
        is_short = self.steps < self.subject.config["steps"]
        ceiling = self.subject.settings.training.divergence_factor**0.5 if is_short else np.inf
        for job, runs in zip(jobs[1:], others, strict=True):
            own = tally(runs, self.removals[job.name][1].rising_above, ceiling)
            # An exact run stands for any number of seeds.
            pair = [control, own]
            if 1 in (control.seeds, own.seeds):
                pair = [_repeated(each, max(control.seeds, own.seeds)) for each in pair]
            is_exact = control.seeds == own.seeds == 1
            chance, finding = None if is_exact else fisher(*pair), judge(pair[0], pair[1], is_exact)
            trials[job.name] = Trial(job.name, own, control, chance, finding, runs[0].row["predicted"])
        return control, trials


def _repeated(own: Tally, seeds: int) -> Tally:
    times = seeds // own.seeds
    counts = own.blew_up, own.still_rising, own.still_high, own.failed
    blew_up, rising, high, failed = (times * count for count in counts)
    return Tally(seeds, blew_up, rising, high, failed, own.steps, own.run_ids)
