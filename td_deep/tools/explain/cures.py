"""What to do: try each cure, rank those that hold, and confirm the best on fresh seeds and for longer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from td_deep.core.errors import InputError
from td_deep.metrics.catalog import SCORES, metric
from td_deep.results.packs import StoredRun
from td_deep.sweep.branches import variations
from td_deep.tools.explain.candidates import Candidate, stronger
from td_deep.tools.explain.causes import MOST_SEEDS
from td_deep.tools.explain.effort import Effort
from td_deep.tools.explain.lab import Job, Lab, run_seconds
from td_deep.tools.explain.pacing import Config, longer
from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.tally import Tally, tally

LONGER = 3  # times the horizon
MOST_ROUNDS = 3  # of confirmation
EPISODES = 5
FIRST_SHARE, CONFIRMING_SHARE = 0.75, 0.92  # of the budget, with all that came before


@dataclass(frozen=True)
class Attempt:
    tally: Tally
    score: float | None  # the mean over its seeds, at the end


@dataclass
class Cure:
    words: str
    overrides: list[str]
    first: Attempt  # from the start, on the run's own seed among others
    confirmation: Attempt | None = None
    branches: dict[int, Attempt] = field(default_factory=dict)  # of the run itself, by their step
    why_no_branches: str = ""

    @property
    def name(self) -> str:
        return " ".join(self.overrides)

    @property
    def is_confirmed(self) -> bool:
        return self.confirmation is not None and self.confirmation.tally.holds

    @property
    def last_step(self) -> int | None:
        return max((step for step, branch in self.branches.items() if branch.tally.holds), default=None)


def score_of(subject: Subject) -> str:
    """The column that cures are ranked by. A fixed policy's return says nothing of its values."""
    settings, task = subject.settings, subject.task
    has_rewards = task.model is None or task.model.rewards.any()
    if settings.rule.control and has_rewards:
        return "greedy_return" if task.environment.steppable else "fitted_q_value"
    return "peak_ratio" if subject.blueprint.run.monitor.truth is None else "value_error"


def score_in_words(score: str) -> str:
    return SCORES.get(score, "peak over the bound")


class Clinic:
    def __init__(self, subject: Subject, lab: Lab, effort: Effort, config_dir: str | None) -> None:
        self.subject, self.lab, self.effort, self.config_dir = subject, lab, effort, config_dir
        self.score = score_of(subject)
        self.episodes = EPISODES * (self.score in ("greedy_return", "fitted_q_value"))
        self.cures: list[Cure] = []
        self.configs: dict[str, Config] = {}  # by the cure's name
        self._known = {lab.build(subject.config, "").condition.id}

    @property
    def horizon(self) -> list[str]:
        """The overrides that reach a blow-up in a follow-up."""
        config = self.subject.config
        keys = ("steps", "episodes") if self.subject.was_followed else ()
        return [f"{key}={config[key]}" for key in keys if config[key]]

    def treat(self, candidates: list[Candidate]) -> list[Cure]:
        """All that were tried, the best first."""
        self._try("Trying cures", candidates)
        if not self._confirm():
            self._try("Trying stronger cures", stronger(self.subject, candidates))
            self._confirm()
        return self.ranked()

    def attempt(self, runs: Sequence[StoredRun]) -> Attempt:
        scores = np.array([run.row.get(self.score, np.nan) for run in runs], float)
        return Attempt(tally(runs), float(scores.mean()) if np.isfinite(scores).all() else None)

    def ranked(self) -> list[Cure]:
        def rank(cure: Cure) -> tuple[bool, float, bool, float]:
            latest = cure.confirmation or cure.first
            badness = np.inf if latest.score is None else metric(self.score).worse * latest.score
            lowers_discount = any(word.startswith("gamma=") for word in cure.overrides)
            changes_the_aim = lowers_discount and self.subject.settings.training.gamma < 1
            return not cure.is_confirmed, latest.tally.lost / latest.tally.seeds, changes_the_aim, badness

        return sorted(self.cures, key=rank)

    def _try(self, doing: str, candidates: list[Candidate]) -> None:
        changes = [[*each.overrides, *self.horizon] for each in candidates]
        jobs, words = [], {}
        for candidate, config in zip(
            candidates, variations(self.subject.condition, changes, self.config_dir), strict=True
        ):
            name = " ".join(candidate.overrides)
            try:
                blueprint = self.lab.build(config, name, self.episodes)
            except InputError:  # it does not go with the run's other settings
                continue
            if blueprint.condition.id not in self._known:
                self._known.add(blueprint.condition.id)
                self.configs[name], words[name] = config, candidate
                count = 1 if blueprint.deterministic else self.effort.first_seeds
                others = self.subject.other_seeds(0, count - 1)
                jobs.append(Job(name, blueprint, [self.subject.seed, *others]))
        jobs = self.lab.within_budget(jobs, FIRST_SHARE)
        for job, runs in zip(jobs, self.lab.train(doing, "cures", jobs), strict=True):
            self.cures.append(Cure(words[job.name].words, [*words[job.name].overrides], self.attempt(runs)))

    def _confirm(self) -> bool:
        """The best were chosen on a few seeds, so those seeds flatter them."""
        for _ in range(MOST_ROUNDS):
            waiting = {c.name: c for c in self.ranked() if c.first.tally.holds and c.confirmation is None}
            jobs = [self._confirmation(name) for name in waiting]
            if sum(len(job.seeds) * run_seconds(job.blueprint) for job in jobs) > self.lab.cheap_seconds:
                jobs = jobs[: self.effort.confirmed_at_once]
            if not (jobs := self.lab.within_budget(jobs, CONFIRMING_SHARE)):
                return False
            for job, runs in zip(jobs, self.lab.train("Confirming the best", "cures", jobs), strict=True):
                waiting[job.name.removesuffix(", for longer")].confirmation = self.attempt(runs)
            if any(cure.is_confirmed for cure in self.cures):
                return True
        return False

    def _confirmation(self, name: str) -> Job:
        label = f"{name}, for longer"
        blueprint = self.lab.build(longer(self.configs[name], LONGER), label, self.episodes)
        count = 1 if blueprint.deterministic else self.effort.fresh_seeds
        return Job(label, blueprint, self.subject.other_seeds(MOST_SEEDS, MOST_SEEDS + count))
