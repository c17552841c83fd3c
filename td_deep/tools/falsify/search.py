"""The search: known counterexamples, then batches of random problems, then the best of those improved."""

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from td_deep import exact
from td_deep.assembly import loading
from td_deep.assembly.settings import GROUPS
from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.runner.options import Options
from td_deep.tools.falsify.judge import BATCH, FAR, Confirmation, Judge
from td_deep.tools.falsify.limits import Limits
from td_deep.tools.falsify.problems import Family, Small
from td_deep.tools.falsify.shrinking import complexity, shrink, tidied

UPDATES, MOST_UPDATES, SGD_TIME = 5000, 50_000, 100  # of a run; with SGD, the last over the step size
RANDOM_BATCHES, GENERATIONS = 2, 8  # in each round
PROMISING = 2.0  # times the level
LONG_RETURN, LEAST_ENDING = 50, 0.1


class SearchResult(NamedTuple):
    problem: Small
    confirmations: list[Confirmation]
    origin: str
    first_size: tuple[int, int, int]


@dataclass
class Record:
    """What a search did."""

    finding: SearchResult | None = None
    tried: Counter[tuple[str, str]] = field(default_factory=Counter)  # by family, and how each came about
    closest: float = 0.0  # in levels, among those that stayed below FAR
    closest_size: tuple[int, int, int] | None = None
    compared: int = 0  # random off-policy problems that theory was asked about
    unstable_for_td: int = 0  # among those
    too_large_a_step: int = 0  # went that far, but not at a smaller step size or on other seeds
    seconds: float = 0.0


class _Over(Exception):
    pass


class Search:
    def __init__(
        self, config: Mapping[str, Any], limits: Limits, options: Options, say: Callable[[str], None]
    ) -> None:
        self.limits, self.say, self.record, self.began = limits, say, Record(), 0.0
        self.random = np.random.default_rng(limits.seed)
        self.judges = _judges(config, limits, options)
        self.first_steps = self.judges[0].steps

    def run(self) -> Record:
        self.began = time.monotonic()
        with contextlib.suppress(_Over):
            for judge in self.judges if self.limits.known else ():
                self._try_known(judge)
            elites = [(np.empty((0, judge.family.genes)), np.empty(0)) for judge in self.judges]
            while True:
                for _, (index, judge) in itertools.product(range(RANDOM_BATCHES), enumerate(self.judges)):
                    genes = self.random.random((BATCH, judge.family.genes))
                    elites[index] = _best(elites[index], (genes, self._scores(judge, genes, "random")))
                elites = [
                    self._improved(judge, genes)
                    for judge, (genes, _) in zip(self.judges, elites, strict=True)
                ]
        self.record.seconds = time.monotonic() - self.began
        return self.record

    def _try_known(self, judge: Judge) -> None:
        known = judge.family.known()
        for large in (False, True):  # each frame has its own generated code
            chosen = {name: each for name, each in known.items() if (each.size[0] > judge.frame[0]) == large}
            with contextlib.suppress(InputError):  # the network is made for another size
                if chosen:
                    passed = judge.screen(list(chosen.values()))[0]
                    self.record.tried[judge.family.name, "known"] += len(chosen)
                    for name in itertools.compress(chosen, passed):
                        self._pursue(judge, chosen[name], f"a known problem, {name}")

    def _improved(self, judge: Judge, genes: Array) -> tuple[Array, Array]:
        from scipy.optimize import differential_evolution

        result = differential_evolution(
            lambda columns: -self._scores(judge, columns.T, "improved"),
            [(0, 1)] * judge.family.genes,
            init=genes,
            maxiter=GENERATIONS,
            mutation=(0.1, 0.7),
            recombination=0.4,
            tol=0,
            polish=False,
            updating="deferred",
            vectorized=True,
            seed=self.random,  # SciPy before 1.15 has no `rng`
        )
        if -result.fun > math.log(PROMISING):  # something grows at both step sizes, but too slowly to tell
            judge.stretch()
        # Half of the next population is left to new problems.
        return _best((result.population, -result.population_energies), count=BATCH // 2)

    def _scores(self, judge: Judge, genes: Array, how: str) -> Array:
        """The logarithm of how far each problem gets, at the step size or in equal time at a tenth of it."""
        record, limits = self.record, self.limits
        late = time.monotonic() - self.began > (limits.seconds or math.inf)
        if record.tried.total() >= (limits.problems or math.inf) or (late and _how_many(record, "random")):
            raise _Over
        problems = [judge.family.decode(row) for row in genes]
        ratios = judge.glance(problems)
        record.tried[judge.family.name, how] += len(problems)
        self._note(judge, problems, ratios, how)
        # The most promising get a second look, since too large a step would mislead the optimizer too.
        scores, chosen = np.log(ratios.clip(1e-300, PROMISING)), np.flatnonzero(ratios >= PROMISING).tolist()
        chosen = sorted(chosen, key=lambda index: (-min(float(ratios[index]), FAR), problems[index].size))[
            : judge.capacity
        ]
        if chosen:
            passed, slow = judge.screen([problems[index] for index in chosen])
            scores[chosen] = np.minimum(
                np.log(ratios[chosen].clip(max=1e300)), 10 * np.log(slow.clip(1e-30, 1e30))
            )
            record.too_large_a_step += int((~passed & (ratios[chosen] >= FAR)).sum())
            if winners := [problems[index] for index in itertools.compress(chosen, passed)]:
                self._pursue(
                    judge, min(winners, key=complexity), f"{'an' if how[0] == 'i' else 'a'} {how} problem"
                )
                scores[np.array(chosen)[passed]] = 0  # it was not confirmed, so its like are no promise
        return scores

    def _note(self, judge: Judge, problems: list[Small], ratios: Array, how: str) -> None:
        """What the account of a search that finds nothing needs."""
        record, family, near = self.record, judge.family, np.where(ratios < FAR, ratios, 0)
        if near.max() > record.closest:
            record.closest, record.closest_size = float(near.max()), problems[near.argmax()].size
        if how == "random" and family.sampling != "on_policy" and not family.control:
            plain = exact.Method(gamma=judge.template.settings.training.gamma, off_policy=True)
            record.compared += len(problems)
            record.unstable_for_td += sum(_is_unstable(problem, plain) for problem in problems)

    def _pursue(self, judge: Judge, problem: Small, origin: str) -> None:
        self.say(f"A candidate, from {origin}, after {self.record.tried.total():,} problems. Shrinking it.")
        smallest = shrink(problem, judge, self.random)[-1]
        best = _first_confirmed(judge, [smallest, problem])
        if best is None:
            self.say("It does not diverge at every step size. Searching on.")
            self.record.too_large_a_step += 1
            return
        if best[0] is not smallest:  # shrinking drifted to where only a large step diverges
            chain = shrink(problem, judge, None)
            best = (
                _first_confirmed(judge, [chain[-1], chain[len(chain) // 2], tidied(problem, judge.family)])
                or best
            )
        self.record.finding = SearchResult(*best, origin, problem.size)
        raise _Over


def _is_unstable(problem: Small, method: exact.Method) -> bool:
    eigenvalues = np.linalg.eigvals(exact.linear_system(problem.model(), method).a)
    return bool(eigenvalues.real.min() < -1e-9 * problem.length**2)


def _first_confirmed(judge: Judge, problems: list[Small]) -> tuple[Small, list[Confirmation]] | None:
    for problem in dict.fromkeys(problems):
        with contextlib.suppress(InputError):  # as when its values are not defined
            if confirmations := judge.confirm(problem):
                return problem, confirmations
    return None


def _how_many(record: Record, how: str) -> int:
    return sum(count for (_, each), count in record.tried.items() if each == how)


def _best(*scored: tuple[Array, Array], count: int = BATCH) -> tuple[Array, Array]:
    genes, scores = (np.concatenate(parts) for parts in zip(*scored, strict=True))
    order = np.argsort(-scores, kind="stable")[:count]
    return genes[order], scores[order]


def _judges(config: Mapping[str, Any], limits: Limits, options: Options) -> Sequence[Judge]:
    """One for each family of problems that the settings have a meaning on."""
    rule, data, optimizer, network = (
        loading.component(name, config[name], GROUPS[name])
        for name in ("rule", "data", "optimizer", "network")
    )
    if rule.continuous:
        raise InputError("rule: the search is over finite problems, whose actions are discrete")
    if not optimizer.lr > 0:
        raise InputError("optimizer.lr: must be above 0, or nothing can diverge")
    if rule.control and (limits.max_ratio or 2) < 2:
        raise InputError("max_ratio: must be at least 2 for a control rule, which may prefer either action")
    updates = (
        np.clip(SGD_TIME / optimizer.lr, UPDATES, MOST_UPDATES) if not optimizer.is_adaptive else UPDATES
    )
    every = config["train_every"] if isinstance(config["train_every"], int) else 1
    config = {**config, "steps": config["steps"] or int(updates) * every, "diagnostics": {"snapshots": 0}}
    # Other optimizers move a weight by about the step size, whatever the scale; so the scale is made to fit.
    scale = (
        1.0 if not optimizer.is_adaptive else min(1.0, 10.0 ** math.floor(math.log10(10.1 * optimizer.lr)))
    )
    kinds: list[Any] = [("on_policy", 1 + rule.control)]
    if data.is_off_policy:
        kinds = [("weights", 1)] * (limits.max_ratio is None and not rule.control) + [("policy", 2)]
        kinds = [("weights", 2)] if rule.control and limits.sampling == "weights" else kinds
        kinds = [kind for kind in kinds if limits.sampling in ("any", kind[0])]
    ending = LEAST_ENDING * (rule.span() > LONG_RETURN or config["gamma"] == 1)
    if ending and not limits.endings:
        raise InputError("endings: are needed at gamma=1, and by a rule that waits for the whole return")
    judges, refusals = [], [InputError("max_ratio: caps a behavior policy, so it needs sampling=policy")]
    for sampling, actions in kinds:
        try:
            reads = not network.reads_state_index
            family = Family(
                sampling,
                actions,
                limits,
                rule.control,
                ending,
                scale,
                reads and not optimizer.is_adaptive,
                reads,
            )
            judges.append(Judge(config, family, options))
        except InputError as refusal:
            refusals.append(refusal)
    if not judges:
        raise refusals[-1]
    return judges
