"""Build the source of experience that `updates` and `replay` ask for."""

import functools

import numpy as np
import torch

from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.errors import InputError
from td_deep.core.records import Transition
from td_deep.diagnostics.monitor import PROBES
from td_deep.experience.base import Source
from td_deep.experience.choices import Offline, PrioritizedReplay, UniformReplay
from td_deep.experience.logged import Logged
from td_deep.experience.prioritized import Prioritized
from td_deep.experience.ring import Ring
from td_deep.experience.streams import Online, Uniform, Whole


def window_width(span: int, time_limit: int | None) -> int:
    """Rounded up to one of a few sizes, so that runs with different n can share a batch."""
    width = span if span <= 2 else 16
    while width < span:
        width *= 8
    return min(width, time_limit or width)


def sampled_source(settings: Settings, task: Task, sampling: Sampling) -> Source:
    training, replay, span = settings.training, settings.replay, settings.rule.span()
    if task.dataset is not None:
        policy = None if sampling.policy is None else sampling.policy.tobytes()
        steps = _logged_steps(task, policy, settings.rule.marks_first_visits())
        return Logged(steps, window_width(span, task.longest_recording), training.batch_size)
    limit = None if sampling.drawn else task.environment.time_limit
    width = window_width(span, None if limit is None else int(limit))

    def ring(capacity: int, key: str) -> Ring:
        if capacity <= min(span, width) and span > 1:
            raise InputError(f"{key}: must be above the {min(span, width):,} steps that one return can need")
        return Ring(capacity, width, span, first_steps_only=sampling.drawn and span > 1)

    batch_size = training.batch_size or training.train_every
    if isinstance(replay, Offline):
        stored = Ring(replay.size, width, span, first_steps_only=sampling.drawn and span > 1)
        return (
            Whole(stored, replay.size, 0, replay.episodes)
            if replay.whole
            else Uniform(stored, batch_size, 0, replay.episodes)
        )
    if isinstance(replay, UniformReplay):
        if replay.warmup > training.steps:
            raise InputError("replay.warmup: is more than steps, so nothing would be learned")
        stored = ring(min(replay.capacity, max(training.steps, width + 1)), "replay.capacity")
        if isinstance(replay, PrioritizedReplay):
            if replay.capacity <= 2 * min(span, width) and span > 1:
                raise InputError(
                    f"replay.capacity: priorities need twice the {min(span, width):,} steps of a return"
                )
            return Prioritized(stored, batch_size, replay.warmup, None, replay.exponent, replay.correction)
        return Uniform(stored, batch_size, replay.warmup)
    return Online(ring(width + 2 * batch_size + PROBES, "replay"), batch_size)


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
    return Transition(
        observation=seen,
        action=torch.as_tensor(data.actions),
        reward=torch.as_tensor(data.rewards, dtype=task.dtype),
        next_observation=following,
        terminated=torch.as_tensor(data.terminated),
        truncated=torch.as_tensor(data.truncated),
        probability=torch.as_tensor(chances, dtype=task.dtype),
        first_visit=torch.as_tensor(first),
    )
