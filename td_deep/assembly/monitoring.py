"""Set up what watches a run."""

import inspect
import math
import pkgutil
import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import torch

from td_deep.agent.rules.base import LinearForm
from td_deep.assembly.bounds import allowance
from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.assembly.theory import truth_of
from td_deep.core.errors import InputError, one_line
from td_deep.core.trees import Weights
from td_deep.engines.phases import Run, Timetable
from td_deep.metrics.monitor import MetricFunction, Monitor
from td_deep.metrics.verdicts import NETWORK_PEAK, Trust
from td_deep.results.curves import RESERVED


def monitor_for(
    settings: Settings, task: Task, sampling: Sampling, timetable: Timetable, is_recurrent: bool
) -> Monitor:
    """A recurrent network gives a state no one value, so it is not held to the true ones."""
    training, model, rule = settings.training, task.model, settings.rule
    truth = None
    if model is not None and not rule.average_reward_horizon() and not is_recurrent:
        truth = truth_of(settings, model, sampling, task.dataset)
    allowed = allowance(settings, task, sampling, truth)
    return Monitor(
        truth=truth,
        allowed=allowed.largest,
        horizon=allowed.horizon,
        bonus=allowed.bonus,
        factor=training.divergence_factor,
        episodes=training.episodes,
        # Where looking at every state would cost far more than the update, the batch stands in.
        follows_every_state=truth is not None and len(truth.states) <= (32 if settings.network.deep else 128),
        has_returns=timetable.interacts and not sampling.drawn,
        functions=tuple(map(_metric_function, settings.diagnostics.metrics)),
    )


def _metric_function(name: str) -> MetricFunction:
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"diagnostics.metrics: cannot import {name}: {one_line(error)}") from error
    if not inspect.isfunction(function) or len(inspect.signature(function).parameters) != 2:
        raise InputError(
            f"diagnostics.metrics: {name} must be a function of two arguments, learner and steps"
        )
    return function


def trust_in(settings: Settings, task: Task, sampling: Sampling) -> Trust:
    """`experiment=calibration` shows where values that have settled blow up later too often."""
    peak = NETWORK_PEAK if settings.network.deep and (settings.rule.control or settings.offline) else math.inf
    is_never_sure = _ratios_compound(settings, task, sampling) or _rests_and_then_leaves(settings, sampling)
    return Trust(0.0 if is_never_sure else peak, not settings.expected)


def _rests_and_then_leaves(settings: Settings, sampling: Sampling) -> bool:
    """With shared weights, a late change of the greedy policy or of adaptive step sizes can undo a calm."""
    network, control = settings.network, settings.rule.control
    if network.is_table or settings.expected:
        return False
    is_adaptive = settings.optimizer.is_adaptive
    return (control and settings.offline is not None) or (
        network.linear and (is_adaptive or (control and sampling.policy is not None))
    )


def _ratios_compound(settings: Settings, task: Task, sampling: Sampling) -> bool:
    """Whether a product of sampled importance ratios can grow, so that one rare stretch throws the values."""
    model, rule = task.model, settings.rule
    if model is None or sampling.policy is None or not sampling.corrected or settings.expected:
        return False
    form = rule.linear_form() or LinearForm(n=rule.span())
    fading = 1.0 if form.family == "emphatic" else form.lam * (form.n != 1)
    possible = (sampling.policy > 0) & ~model.terminal[:, None]
    return (
        settings.training.gamma * fading * (model.target_policy[possible] / sampling.policy[possible]).max()
        > 1
    )


class OwnMetrics(NamedTuple):
    """The names that a run logs beside td_deep's."""

    of_updates: tuple[str, ...] = ()
    of_states: tuple[str, ...] = ()


def own_metrics(run: Run, weights: Weights, buffers: Weights, settings: Collection[str]) -> OwnMetrics:
    """Found by one update that is thrown away."""
    agent = replace(run.agent, source=run.agent.source.miniature(2))
    try:
        state, info = agent.learn(agent.init(torch.tensor(0), weights, buffers))
    except InputError:
        raise
    except Exception:  # it comes again in training, and is then the runs' verdict
        return OwnMetrics()
    try:
        found = OwnMetrics(tuple(info.update.metrics), tuple(run.monitor.own_metrics(agent, state)))
    except InputError:
        raise
    except Exception as error:
        where = "".join(f", {note}" for note in getattr(error, "__notes__", ()))
        raise InputError(f"diagnostics.metrics: a metric fails with {one_line(error)}{where}") from error
    named = [*agent.metrics(state), *(function.__name__ for function in run.monitor.functions)]
    for name in (names := [*found.of_updates, *named]):
        who = "rule" if name in found.of_updates else "metrics"
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)):
            raise InputError(f"{who}: a metric's name must be letters, digits and underscores, not {name!r}")
        if name in RESERVED or name in settings:
            raise InputError(f"{who}: {name} is one of td_deep's own columns; give the metric another name")
        if names.count(name) > 1:
            raise InputError(f"{who}: two metrics are called {name}; give one another name")
    return found


def logging_also(run: Run, names: tuple[str, ...]) -> Run:
    return replace(run, monitor=replace(run.monitor, rule_metrics=names))
