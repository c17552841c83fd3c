"""Whose states and actions a condition's updates see."""

import functools
from dataclasses import dataclass

import numpy as np

from td_deep import exact
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import size_of
from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel


@dataclass(frozen=True)
class Sampling:
    policy: Array | None  # that acts: [S, A], or [A] if uniform; None for the rule's own or an expert
    drawn: bool = False  # states are drawn by the problem's weights
    off_policy: bool = False  # another policy acts than the one that is learned
    corrected: bool = False  # by importance ratios


@functools.lru_cache(maxsize=256)
def optimal_values(model: FiniteModel, gamma: float, epsilon: float) -> Array:
    return exact.action_values(model, gamma, epsilon)


def choose_sampling(settings: Settings, task: Task) -> Sampling:
    model, control, offline = task.model, settings.rule.control, settings.offline
    off = settings.data.is_off_policy
    ratios = settings.data.importance_sampling and not control
    count = size_of(task.environment.actions)
    uniform = np.full(count, 1 / count)
    expert = offline is not None and offline.path is None and offline.policy == "expert"
    if expert and not control:
        raise InputError(
            "replay.policy: an expert's data is for control rules; a prediction rule needs behavior"
        )

    if model is None:
        if off and not control and task.dataset is None:
            raise InputError(
                "data: this problem has no behavior policy, so prediction on it needs data=on_policy"
            )
        if expert and task.environment.expert(task.observation) is None:
            raise InputError("replay.policy: this problem has no expert")
        own = expert or (control and offline is None)
        return Sampling(None if own else uniform, off_policy=control and offline is not None)

    if offline and expert:
        values = optimal_values(model, settings.training.gamma, 0.0)
        best = np.isclose(values, values.max(1, keepdims=True), rtol=1e-9, atol=1e-12)
        return Sampling(
            (1 - offline.epsilon) * best / best.sum(1, keepdims=True) + offline.epsilon * uniform,
            off_policy=True,
        )
    if off and model.state_weights is not None and task.dataset is None:
        return Sampling(model.target_policy, drawn=True, off_policy=control and model.actions > 1)
    if off and model.behavior_policy is not None:
        return Sampling(model.behavior_policy, off_policy=True, corrected=ratios)
    if control:
        fixed = offline is not None or settings.expected
        return Sampling(np.tile(uniform, (model.states, 1)) if fixed else None, off_policy=fixed)
    logged_ratios = ratios and task.dataset is not None and task.dataset.probabilities is not None
    if off and task.dataset is None:
        raise InputError("data: this problem has no behavior policy or state weights, so use data=on_policy")
    if ratios and not logged_ratios and model.actions > 1:
        raise InputError(
            "data: importance ratios need a probability column in the dataset, or the problem's behavior "
            "policy; or set data.importance_sampling=false"
        )
    return Sampling(model.target_policy, off_policy=logged_ratios, corrected=logged_ratios)


def state_weights(model: FiniteModel, sampling: Sampling) -> Array:
    """Each state's share of the updates; equal shares where that depends on what is learned."""
    if sampling.drawn and model.state_weights is not None:
        return model.state_weights
    if sampling.policy is None:
        return ~model.terminal / np.sum(~model.terminal)
    return _visits(model, sampling.policy.tobytes())


@functools.lru_cache(maxsize=256)
def _visits(model: FiniteModel, policy: bytes) -> Array:
    return exact.visits(model, np.frombuffer(policy).reshape(model.states, model.actions))
