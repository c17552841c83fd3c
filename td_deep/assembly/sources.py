"""Build the source of experience that `updates` and `replay` ask for."""

import functools
from dataclasses import is_dataclass

import numpy as np
import torch

from td_deep.agent.replay.base import Source
from td_deep.agent.replay.choices import Needs
from td_deep.agent.replay.logged import Logged
from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import Box
from td_deep.core.errors import InputError
from td_deep.core.records import Transition


def window_width(span: int, time_limit: int | None) -> int:
    """Rounded up to one of a few sizes, so that runs with different n can share a batch."""
    width = span if span <= 2 else 16
    while width < span:
        width *= 8
    return min(width, time_limit or width)


def sampled_source(settings: Settings, task: Task, sampling: Sampling, is_recurrent: bool) -> Source:
    training, span = settings.training, settings.rule.span()
    if task.dataset is not None:
        policy = None if sampling.policy is None else sampling.policy.tobytes()
        steps = _logged_steps(task, policy, settings.rule.marks_first_visits())
        return Logged(steps, window_width(span, task.longest_recording), training.batch_size)
    limit = None if sampling.drawn else task.environment.time_limit
    width = window_width(span, None if limit is None else int(limit))
    batch_size = training.batch_size or training.train_every
    context = (settings.replay.burn_in + settings.replay.unroll) * is_recurrent
    needs = Needs(
        batch_size,
        span,
        width,
        training.envs,
        training.steps,
        sampling.drawn and span > 1,
        context,
        task.environment.frames,
    )
    if training.envs > 1 and needs.reach > training.steps:
        raise InputError(
            f"rule.n: a return in all the environments spans {needs.reach:,} steps, and outlasts the run"
        )
    source = settings.replay.source(needs)
    if not (isinstance(source, Source) and is_dataclass(source)):
        raise InputError("replay: its source() must return a Source that is a frozen dataclass")
    return source


@functools.lru_cache(maxsize=2)
def _logged_steps(task: Task, policy: bytes | None, first_visits: bool) -> Transition:
    data, model = task.dataset, task.model
    assert data is not None
    seen, following = (
        torch.as_tensor(column).to(task.observation.dtype).reshape(-1, *task.observation.shape)
        for column in (data.observations, data.next_observations)
    )
    probabilities, first = data.probabilities, np.ones(len(seen), bool)
    if probabilities is None and model is not None and policy is not None:
        probabilities = np.frombuffer(policy).reshape(model.states, -1)[seen.numpy(), data.actions]
    if first_visits and model is not None:
        ends = data.terminated | data.truncated
        first[:] = False
        first[np.unique((ends.cumsum() - ends) * model.states + seen.numpy(), return_index=True)[1]] = True
    chances = np.ones(len(seen)) if probabilities is None else probabilities
    actions, space = torch.as_tensor(data.actions), task.environment.actions
    return Transition(
        observation=seen,
        action=space.to_unit(actions.double()).to(task.dtype) if isinstance(space, Box) else actions,
        reward=torch.as_tensor(data.rewards, dtype=task.dtype),
        next_observation=following,
        terminated=torch.as_tensor(data.terminated),
        truncated=torch.as_tensor(data.truncated),
        probability=torch.as_tensor(chances, dtype=task.dtype),
        first_visit=torch.as_tensor(first),
    )
