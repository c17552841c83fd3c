"""Set up what watches a run, and the bound that its values are held against."""

import contextlib
import math
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from td_deep import exact
from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.assembly.theory import truth_of
from td_deep.core.errors import InputError
from td_deep.core.trees import Weights
from td_deep.diagnostics.monitor import Monitor
from td_deep.population.phases import Run, Timetable
from td_deep.results.metrics import RESERVED


def monitor_for(settings: Settings, task: Task, sampling: Sampling, timetable: Timetable) -> Monitor:
    training, model, data = settings.training, task.model, task.dataset
    of_the_rule = settings.rule.average_reward_horizon()
    discounted = 1 / (1 - training.gamma) if training.gamma < 1 else math.inf
    longest = max(float(task.environment.time_limit or 0), task.longest_recording or 0)
    horizon = of_the_rule or (discounted if training.gamma < 1 else longest)
    truth = None if model is None or of_the_rule else truth_of(settings, model, sampling, data)
    if truth is not None:
        allowed = max(float(truth.values.abs().max()), _uncorrected_values(settings, task, sampling))
    elif model is not None:
        allowed = horizon * float(np.abs(model.rewards[model.transitions > 0]).max())
    else:
        allowed = horizon * task.environment.max_reward
    if data is not None:
        allowed = max(allowed, horizon * float(np.abs(data.rewards).max()))
    return Monitor(
        truth=truth,
        allowed=allowed,
        horizon=horizon if truth is None else None,
        factor=training.divergence_factor,
        episodes=training.episodes,
        # Where looking at every state would cost far more than the update, the batch stands in.
        follows_every_state=truth is not None and len(truth.states) <= (32 if settings.network.deep else 128),
        has_returns=timetable.interacts and not sampling.drawn,
    )


def _uncorrected_values(settings: Settings, task: Task, sampling: Sampling) -> float:
    """Expected updates meet no reward one by one. Without ratios, they sum those of the behavior policy."""
    if settings.expected and sampling.off_policy and not sampling.corrected and not settings.rule.control:
        assert task.model is not None
        with contextlib.suppress(InputError):  # its episodes never end
            return float(
                np.abs(exact.state_values(task.model, settings.training.gamma, sampling.policy)).max()
            )
    return 0.0


def rule_metrics(run: Run, weights: Weights, buffers: Weights, settings: Collection[str]) -> tuple[str, ...]:
    """The names that the rule logs, found by one update that is thrown away."""
    agent = replace(run.agent, source=run.agent.source.miniature(2))
    try:
        _, lesson = agent.learn(agent.init(torch.tensor(0), weights, buffers))
    except InputError:
        raise
    except Exception:  # it comes again in training, and is then the runs' verdict
        return ()
    for name in lesson.update.metrics:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)):
            raise InputError(f"rule: a metric's name must be letters, digits and underscores, not {name!r}")
        if name in RESERVED or name in settings:
            raise InputError(f"rule: {name} is one of td_deep's own columns; give the metric another name")
    return tuple(lesson.update.metrics)


def logging_also(run: Run, names: tuple[str, ...]) -> Run:
    return replace(run, monitor=replace(run.monitor, rule_metrics=names))
