"""How many seeds and steps an explanation spends: more on a cheap run, or with a large budget."""

from typing import NamedTuple

from td_deep.assembly.assembler import Blueprint
from td_deep.tools.explain.lab import run_seconds, setup_seconds

THOROUGH_SECONDS = 20.0  # of training, up to which no budget is needed to be thorough
USUAL_CONDITIONS = 20


class Effort(NamedTuple):
    shortens_trials: bool  # to a multiple of the steps that the blow-up takes
    costly_share: float  # of the seeds, for a trial with many times the updates
    first_seeds: int  # of each cure
    fresh_seeds: int
    confirmed_at_once: int
    branches_for_longer: bool  # all of them, and not only the one that is recommended
    usual_runs: int  # all the training, over the run's own

    def usual_seconds(self, control: Blueprint) -> float:
        return self.usual_runs * run_seconds(control) + USUAL_CONDITIONS * setup_seconds(control)


THOROUGH = Effort(False, 1.0, 4, 8, 2, True, 250)
LEAN = Effort(True, 0.5, 3, 6, 1, False, 110)


def effort_for(control: Blueprint, budget: float | None) -> Effort:
    if budget is None:
        return THOROUGH if THOROUGH.usual_runs * run_seconds(control) <= THOROUGH_SECONDS else LEAN
    return THOROUGH if THOROUGH.usual_seconds(control) <= budget else LEAN
