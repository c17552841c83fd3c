"""Early warnings from inside a network. They are costly, so they are taken at a few points only."""

import functools

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.rules.learner import take
from td_deep.agent.state import AgentState, learned_weights
from td_deep.agent.step import Agent
from td_deep.core.model import Array
from td_deep.core.records import Batch
from td_deep.core.trees import Weights, tree_map
from td_deep.metrics import tridiagonal
from td_deep.metrics.tangent_kernel import lone_layers, tangent_kernel

KERNEL_SAMPLES = 32
FEATURE_SAMPLES = 128
HISTOGRAM = (-10, 10, 40)  # of log10 |weight|: from, to, bins
RANK_TOLERANCE = 0.01


def sample(agent: Agent, state: AgentState) -> Batch:
    return agent.sample(state, "representation", FEATURE_SAMPLES)


def working_bytes(agent: Agent, state: AgentState, steps: Batch) -> int:
    """Roughly, for a look inside one run in plain PyTorch."""
    lone = _lone_layers(agent, state, steps)
    return agent.gamma.itemsize * sum(
        8 * weight.numel()
        + (8 * FEATURE_SAMPLES * sum(weight.shape) if name in lone else 3 * KERNEL_SAMPLES * weight.numel())
        for name, weight in state.weights.items()
    )


def _lone_layers(agent: Agent, state: AgentState, steps: Batch) -> set[str]:
    value = functools.partial(_value, agent, state)
    first = tree_map(lambda field: field[0], steps)
    return lone_layers(value, state.weights, first.observation, first.action)


def _value(agent: Agent, state: AgentState, weights: Weights, observation: Tensor, action: Tensor) -> Tensor:
    return take(agent.rule.values(agent.outputs(state, weights, observation, action)), action)


def measure(agent: Agent, state: AgentState, steps: Batch) -> dict[str, Tensor]:
    """One run's matrices and counts. `summarize` turns those of many runs into numbers."""
    lone = _lone_layers(agent, state, steps)

    def values(observations: Tensor) -> Tensor:
        return agent.rule.values(agent.outputs(state, state.weights, observations))

    if agent.rule.continuous:
        steps = steps._replace(next_action=agent.policy(state, steps.next_observation))
    elif agent.rule.control:  # a state's value reads no action
        steps = steps._replace(next_action=values(steps.next_observation).argmax(-1))
    few = tree_map(lambda field: field[:KERNEL_SAMPLES], steps)
    observations = tree_map(lambda *each: torch.cat(each), few.observation, few.next_observation)
    actions, count = torch.cat([few.action, few.next_action]), len(few.reward)
    value = functools.partial(_value, agent, state)
    here, there = tangent_kernel(value, state.weights, observations, actions, count, lone).split(count)
    shares = few.ratio * few.weight / few.weight.sum()
    found = {"kernel": shares[:, None] * (few.discount[:, None] * there - here)}

    features = agent.features(state, steps.observation, steps.action)
    next_features = agent.features(state, steps.next_observation, steps.next_action)
    if features is not None and next_features is not None:
        found |= of_features(features, next_features)
    found["weight_histogram"] = weight_histogram(learned_weights(state))
    if (surface := agent.actor.environment.surface()) is not None:
        found["value_surface"] = agent.values(state, surface.to(agent.gamma.device)).amax(-1)
    return found


def of_features(features: Tensor, next_features: Tensor) -> dict[str, Tensor]:
    """Each is [steps, features]."""
    wide = features.double()
    return {
        "coadaptation": (features * next_features).sum(-1).mean(),
        "dead_units": (features == 0).all(0).float().mean(),
        "gram": wide.T @ wide if len(wide) > wide.shape[1] else wide @ wide.T,
    }


def weight_histogram(weights: Weights) -> Tensor:
    low, high, bins = HISTOGRAM
    logs = torch.cat([each.flatten() for each in weights.values()]).abs().log10().nan_to_num(high)
    places = ((logs.clamp(low, high) - low) * (bins / (high - low))).long().clamp(max=bins - 1)
    return places.new_zeros(bins).scatter_add(0, places, torch.ones_like(places))


def summarize(found: dict[str, Array]) -> dict[str, Array]:
    """Each input is [runs, ...], and other metrics pass through. A run that has overflowed gets NaN."""
    found = dict(found)
    if "bands" in found:
        found["gram"] = tridiagonal.expanded(found.pop("bands"))
    for source, name, measure in (
        ("kernel", "kernel_eigenvalue", _top_eigenvalues),
        ("gram", "effective_rank", _effective_ranks),
    ):
        if source in found:
            matrices = found.pop(source).astype(float)
            finite = np.isfinite(matrices).all((1, 2))
            found[name] = np.where(finite, measure(np.where(finite[:, None, None], matrices, 0)), np.nan)
    if "dead_units" in found:
        found["dead_units"] = np.where(np.isnan(found["effective_rank"]), np.nan, found["dead_units"])
    return found


def _top_eigenvalues(matrices: Array) -> Array:
    """By NumPy, since PyTorch's solver gives up on the repeated rows that few states lead to."""
    try:
        return np.linalg.eigvals(matrices).real.max(-1)
    except np.linalg.LinAlgError:
        return np.concatenate(
            [_top_eigenvalues(m[None]) for m in matrices] if len(matrices) > 1 else [[np.nan]]
        )


def _effective_ranks(grams: Array) -> Array:
    """The features' singular values are the roots of their Gram matrix's eigenvalues."""
    singular = np.sqrt(np.linalg.eigvalsh(grams)[:, ::-1].clip(0)).cumsum(-1)
    return (singular < (1 - RANK_TOLERANCE) * singular[:, -1:]).sum(-1) + (singular[:, -1] > 0)
