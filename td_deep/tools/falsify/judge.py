"""Whether a problem makes the rule diverge: a quick screen for many, and a confirmation for one."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from td_deep.core.model import Array
from td_deep.runner.options import Options
from td_deep.tools.falsify.bench import Attempt, Bench
from td_deep.tools.falsify.problems import Family, Small

BATCH = 256
FAR = 100.0  # times the level: ten times the threshold of a verdict
RISE = 1.5  # while the time doubles; Adam's steady drift gives 2
SLOWDOWNS, CONFIRMING_SEEDS = (1, 10, 100), 8
MOST_STRETCH = 16  # of the horizon, for slow growth
DOUBLINGS = 2.0 ** np.arange(-6, 4)  # of the horizon, at which a confirmation looks


class Confirmation(NamedTuple):
    lr: float
    diverged: int  # of CONFIRMING_SEEDS
    steps: int  # by which they had


class Judge:
    def __init__(self, config: Mapping[str, Any], family: Family, options: Options) -> None:
        self.config, self.family, self.options, self.steps = config, family, options, int(config["steps"])
        self.longest, limits = MOST_STRETCH * self.steps, family.limits
        self.frame = limits.states, family.actions, limits.features
        self.benches = {self.frame: self._bench(self.frame, limits.endings, self.longest)}
        self.benches[self.frame].check_memory(BATCH)
        self.template = self.benches[self.frame].template
        self.repeats = 4 if self.benches[self.frame].seeded else 2
        self.seeds = itertools.count(CONFIRMING_SEEDS + limits.seed * 2**20)  # a confirmation has the first

    @property
    def capacity(self) -> int:
        """How many problems one screen takes."""
        return BATCH // (2 * self.repeats)

    def stretch(self) -> None:
        self.steps = min(4 * self.steps, self.longest)

    def glance(self, problems: Sequence[Small]) -> Array:
        """How many times its level each of a batch of problems reaches in one run."""
        attempts = [Attempt(problem, 1, next(self.seeds)) for problem in problems]
        [ratios] = self.benches[self.frame].ratios(attempts, [self.steps])
        return ratios

    def screen(self, problems: Sequence[Small]) -> tuple[Array, Array]:
        """Which diverge at the step size and rise at a tenth of it, and how far each gets at that tenth."""
        sizes = np.array([self.frame, *(problem.size for problem in problems)])
        frame: Any = tuple(sizes.max(0).tolist())
        if frame not in self.benches:
            self.benches[frame] = self._bench(frame, self.family.limits.endings, self.longest)
        attempts = [
            Attempt(problem, slowdown, next(self.seeds))
            for problem, slowdown, _ in itertools.product(problems, SLOWDOWNS[:2], range(self.repeats))
        ]
        count, filler = len(attempts), attempts[-1:] * (BATCH - len(attempts))  # code is made for one size
        halfway, end = (
            ratios[:count].reshape(-1, 2, self.repeats)
            for ratios in self.benches[frame].ratios(attempts + filler, [self.steps // 2, self.steps])
        )
        diverging = _rises(halfway, end) & (end >= np.array([FAR, 1])[:, None])
        return (diverging.mean(-1) > 0.5).all(-1), np.median(end[:, 1], axis=-1)

    def confirm(self, problem: Small) -> list[Confirmation] | None:
        """On the problem as its file will hold it, with seeds that the search never used."""
        bench = self._bench(problem.size, problem.ends, int(self.steps * SLOWDOWNS[-1] * DOUBLINGS[-1]))
        found, lr = [], self.family.step_size(problem, self.template.settings.optimizer.lr)
        for slowdown in SLOWDOWNS:
            attempts = [Attempt(problem, slowdown, seed) for seed in range(CONFIRMING_SEEDS)]
            points = np.ceil(self.steps * slowdown * DOUBLINGS).astype(int).tolist()
            before, streak = np.ones(CONFIRMING_SEEDS), np.zeros(CONFIRMING_SEEDS)
            for point, ratios in zip(points, bench.ratios(attempts, points), strict=True):
                # Two doublings in a row, since values may overshoot and come back.
                streak = (streak + 1) * (_rises(before, ratios) & (ratios >= FAR))
                before, diverged = ratios, int((streak >= 2).sum())
                if diverged == CONFIRMING_SEEDS or (2 * diverged >= CONFIRMING_SEEDS and point >= points[-3]):
                    found.append(Confirmation(lr / slowdown, diverged, point))
                    break
                if point >= self.steps * slowdown and 2 * (ratios > 1).sum() < CONFIRMING_SEEDS:
                    return None
            else:
                return None
        return found

    def _bench(self, frame: tuple[int, int, int], terminal: bool, steps: int) -> Bench:
        return Bench({**self.config, "steps": steps}, self.family, frame, terminal, self.options)


def _rises(earlier: Array, later: Array) -> Array:
    return (later / RISE >= earlier) | ~np.isfinite(later)
