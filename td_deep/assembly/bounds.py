"""How large a run's values can rightly be: what the problem's rewards allow, and what the rule adds."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from td_deep import exact
from td_deep.agent.rules.base import Scope
from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import size_of
from td_deep.core.errors import InputError
from td_deep.metrics.monitor import Truth


class Allowance(NamedTuple):
    largest: float  # |value| that the rewards allow, as far as is known beforehand
    horizon: float | None  # a reward met allows this many times its size; None: the returns met count
    bonus: float | None  # the rule's, on top of either


def horizon_of(settings: Settings, task: Task) -> float:
    """How many rewards a value can add up."""
    if of_the_rule := settings.rule.average_reward_horizon():
        return of_the_rule
    if (gamma := settings.training.gamma) < 1:
        return 1 / (1 - gamma)
    # With no limit on an episode, a good one visits each state about once.
    return float(max(task.environment.time_limit or 0, task.longest_recording or 0) or task.states or 0)


def scope_of(settings: Settings, task: Task) -> Scope:
    gamma, environment = settings.training.gamma, task.environment
    steps = 1 / (1 - gamma) if gamma < 1 else float(environment.time_limit or 0)
    reward = environment.max_reward if task.model is None else abs(task.model.rewards).max()
    largest = min(float(steps * reward) or math.inf, environment.value_bound or math.inf)
    is_known = largest < math.inf and not settings.normalize.rewards
    return Scope(size_of(environment.actions), largest if is_known else None, horizon_of(settings, task))


def allowance(settings: Settings, task: Task, sampling: Sampling, truth: Truth | None) -> Allowance:
    model, environment, horizon = task.model, task.environment, horizon_of(settings, task)
    bonus = settings.rule.largest_bonus(scope_of(settings, task))
    if not (isinstance(bonus, int | float) and 0 <= bonus < math.inf):
        raise InputError(f"rule: largest_bonus must return a number from 0, not {bonus!r}")
    logged = 0.0 if task.dataset is None else float(np.abs(task.dataset.rewards).max())
    if truth is not None:
        true = max(float(truth.values.abs().max()), _uncorrected_values(settings, task, sampling))
        return Allowance(max(true, horizon * logged), None, bonus or None)
    reward = environment.max_reward if model is None else np.abs(model.rewards[model.transitions > 0]).max()
    largest = horizon * max(float(reward), logged)
    # A file that pays more than the problem can is not covered by what the problem declares.
    if environment.value_bound is not None and logged <= (reward or math.inf):
        return Allowance(environment.value_bound, None, bonus or None)
    return Allowance(largest, horizon, bonus or None)


def _uncorrected_values(settings: Settings, task: Task, sampling: Sampling) -> float:
    """Expected updates meet no reward one by one. Without ratios, they sum those of the behavior policy."""
    if settings.expected and sampling.off_policy and not sampling.corrected and not settings.rule.control:
        assert task.model is not None
        with contextlib.suppress(InputError):  # its episodes never end
            return float(
                np.abs(exact.state_values(task.model, settings.training.gamma, sampling.policy)).max()
            )
    return 0.0
