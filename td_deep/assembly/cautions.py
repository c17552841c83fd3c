"""Warnings, before any training, about settings that train well enough but whose results would mislead."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from td_deep.agent.policies.behavior import Behavior
from td_deep.assembly.bounds import horizon_of
from td_deep.assembly.networks import InitialWeights, Once
from td_deep.assembly.playing import Steps, longest_episode, play, random_play
from td_deep.assembly.sampling import optimal_values
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import Box
from td_deep.core.errors import InputError
from td_deep.core.trees import flatten
from td_deep.engines.phases import Run
from td_deep.problems.hosted import Hosted

ROUNDING = 1e-6
MOST_TRIAL_EPISODES = 256


def cautions(settings: Settings, task: Task, run: Run, weights: InitialWeights, once: Once) -> list[str]:
    rule = settings.rule
    start = once(
        ("start", id(task), settings.network, settings.normalize, type(rule), rule.value_range()),
        lambda: _start(run, weights),
    )
    found = [*_about_the_start(settings, task, run, start), *_about_the_range(settings, task)]
    if settings.offline and rule.control and task.environment.actions != 1:
        behavior = run.agent.behavior
        policy = [table.tolist() for table in flatten(behavior).values()]
        found += once(
            ("data", id(task), settings.offline, policy), lambda: _about_data(settings, task, behavior)
        )
    found += once(("units", id(task)), lambda: _about_units(task))
    if run.evaluator and isinstance(hosted := task.environment, Hosted) and not hosted.clones:
        found.append(
            f"{hosted.problem.id} cannot be pickled as it stands, so each evaluation first repeats all of "
            "the run's actions in a new copy. If that is slow, set diagnostics.snapshots=1."
        )
    return [f"Warning: {text}" for text in found]


def _about_units(task: Task) -> list[str]:
    """Many libraries store actions on [-1, 1], which other limits would take without complaint."""
    box, data = task.environment.actions, task.dataset
    if data is None or not (isinstance(box, Box) and data.has_actions and task.environment.steppable):
        return []
    reach = max(map(abs, (*box.low, *box.high)))
    if not 0.99 < np.abs(data.actions).max() <= 1 < reach / 1.1:
        return []
    return [
        f"the actions in {data.source} stop at ±1, and the problem's reach {reach:g}. They are read in the "
        "problem's units, so convert them if they were stored on [-1, 1]."
    ]


def _start(run: Run, weights: InitialWeights) -> float:
    """The largest |value| before any update, with the first seed's weights."""
    agent = replace(run.agent, source=run.agent.source.miniature(2))
    try:
        state = agent.init(torch.tensor(0), *weights(0))
        scale, values = agent.value_scale(state), run.monitor.values(agent, state, state.weights)
    except InputError:
        raise
    except Exception:  # it comes again in training, and is then the runs' verdict
        return 0.0
    if scale is not None and not 0 <= scale < math.inf:
        what = "normalize: reward_scale" if agent.normalizer.rewards else "rule: value_scale"
        raise InputError(f"{what} gives {scale:g} before the first update; give 0 until it is known")
    return float(values.abs().max())


def _rewards(settings: Settings, task: Task) -> tuple[float, float]:
    """The lowest and the highest that are known to occur."""
    if task.dataset is not None:
        return float(task.dataset.rewards.min()), float(task.dataset.rewards.max())
    return random_play(task, longest_episode(settings, task))[1:]


def _about_the_start(settings: Settings, task: Task, run: Run, start: float) -> Iterator[str]:
    factor, allowed, bonus = (
        settings.training.divergence_factor,
        float(run.monitor.allowed),
        run.monitor.bonus,
    )
    if start <= factor * allowed:
        return
    if task.model is not None or not allowed:  # the rewards that a run meets will widen it
        allowed = max(allowed, horizon_of(settings, task) * max(map(abs, _rewards(settings, task))))
    allowed += 0 if bonus is None else float(bonus)
    if 0 < factor * allowed < start < math.inf:
        times = float(f"{start / allowed:.2g}")
        yield (
            f"the values start at {times:,.0f} times what the rewards allow, which is "
            f"{allowed:.3g}. That start is taken as the bound, so only further growth counts as a blow-up."
        )


def _about_the_range(settings: Settings, task: Task) -> Iterator[str]:
    if (limits := settings.rule.value_range()) is None or settings.normalize.rewards:
        return
    horizon, most = horizon_of(settings, task), task.environment.value_bound or math.inf
    if task.model is not None:
        ends = _true_range(settings, task)
    else:
        ends = [min(max(horizon * reward, -most), most) for reward in _rewards(settings, task)]
    for name, sign, limit, value in zip(("low", "high"), (-1, 1), limits, ends, strict=True):
        if sign * (value - limit) > ROUNDING * abs(limit):
            yield (
                f"the rewards allow a value of {value:.4g}, so targets can pass rule.{name}, which is "
                f"{limit:.4g}. They are then clipped, and the column clipped_targets has their share."
            )


def _true_range(settings: Settings, task: Task) -> list[float]:
    assert task.model is not None
    values = optimal_values(task.model, settings.training.gamma, 0.0)[~task.model.terminal]
    return [float(values.min()), float(values.max())]


def _about_data(settings: Settings, task: Task, behavior: Behavior | None) -> list[str]:
    """Only rewards and endings reach a return, so data in which neither varies favors no action."""
    if (data := task.dataset) is not None:
        if (data.actions == data.actions[0]).all():
            return [f"{data.source} cannot tell actions apart: every row has the same one."]
        subject, reason = data.source, _sameness(iter([Steps(data.rewards, data.terminated, 1)]))
    else:
        assert settings.offline is not None
        length = min(settings.offline.size, longest_episode(settings, task))
        episodes = min(-(-settings.offline.size // length), MOST_TRIAL_EPISODES)
        expert = settings.offline.policy == "expert"
        subject = (
            f"offline data with replay.epsilon={settings.offline.epsilon:g}" if expert else "offline data"
        )
        reason = _sameness(play(task, behavior, episodes, length))
        reason = reason and f"in a trial of the policy that generates it, {reason}"
    if not reason:
        return []
    return [
        f"{subject} cannot tell actions apart: {reason}. Whatever policy comes of it is the rule's doing."
    ]


def _sameness(steps: Iterator[Steps]) -> str:
    """Why all actions look alike in these steps; nothing if they do not."""
    rewards: set[float] = set()
    endings: set[bool] = set()
    try:
        for step in steps:
            rewards |= {float(step.rewards.min()), float(step.rewards.max())}
            endings |= set(np.unique(step.terminated).tolist())
            if len(rewards) > 1 or (len(endings) > 1 and rewards != {0}):
                return ""
    except Exception:  # it comes again in training, and is then the runs' verdict
        return ""
    [reward] = rewards
    ends = "every step is an ending" if endings == {True} else "no episode ends"
    return f"every reward is {reward:g}" + f" and {ends}" * (reward != 0)
