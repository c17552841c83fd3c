"""Early warnings from inside a network. They are costly, so they are taken at a few points only."""

import numpy as np
import torch
from torch import Tensor

from td_deep.core.trees import Weights, tree_map
from td_deep.rules.learner import take
from td_deep.step import Agent, State

KERNEL_SAMPLES = 32
FEATURE_SAMPLES = 128
HISTOGRAM = (-10, 10, 40)  # of log10 |weight|: from, to, bins
RANK_TOLERANCE = 0.01


def look_inside(agent: Agent, state: State) -> dict[str, Tensor]:
    """One run's matrices and counts. `summarize` turns those of many runs into numbers."""
    random = agent.random(state, "representation", state.updates)
    steps = agent.corrected(agent.source.sample(state.memory, random, agent.gamma, FEATURE_SAMPLES)).first

    def values(weights: Weights, observations: Tensor) -> Tensor:
        return agent.rule.values(agent.outputs(state, state.weights | weights, observations))

    def gradients(weights: Weights, observations: Tensor, actions: Tensor) -> Weights:
        of_one = torch.func.grad(
            lambda weights, observation, action: take(values(weights, observation), action)
        )
        return torch.func.vmap(of_one, in_dims=(None, 0, 0))(weights, observations, actions)

    steps = steps._replace(next_action=values({}, steps.next_observation).argmax(-1))
    few = tree_map(lambda field: field[:KERNEL_SAMPLES], steps)
    both = gradients(
        state.weights,
        torch.cat([few.observation, few.next_observation]),
        torch.cat([few.action, few.next_action]),
    )
    count = len(few.reward)
    here, there = sum(g.flatten(1) @ g[:count].flatten(1).T for g in both.values()).split(count)  # type: ignore[union-attr]
    shares = few.ratio * few.weight / few.weight.sum()
    found = {"kernel": shares[:, None] * (few.discount[:, None] * there - here)}

    # The gradient for the last layer's matrix is the features, in the row of the chosen output.
    last = {name: state.weights[name] for name in agent.network.head if state.weights[name].ndim == 2}
    for name in last:
        found["features"] = gradients(last, steps.observation, steps.action)[name].sum(1)
        next_features = gradients(last, steps.next_observation, steps.next_action)[name].sum(1)
        found["coadaptation"] = (found["features"] * next_features).sum(-1).mean()

    low, high, bins = HISTOGRAM
    logs = torch.cat([weight.flatten() for weight in state.weights.values()]).abs().log10().nan_to_num(high)
    places = ((logs.clamp(low, high) - low) * (bins / (high - low))).long().clamp(max=bins - 1)
    found["weight_histogram"] = places.new_zeros(bins).scatter_add(0, places, torch.ones_like(places))
    if (surface := agent.actor.environment.surface()) is not None:
        found["value_surface"] = values({}, surface.to(agent.gamma.device)).amax(-1)
    return found


def summarize(found: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each input is [runs, ...]. A run that has overflowed gets NaN."""
    found = {name: values.cpu() for name, values in found.items()}
    finite, kernel = _finite_or_zero(found.pop("kernel"))
    found["kernel_eigenvalue"] = torch.where(
        finite, torch.tensor(list(map(_top_eigenvalue, kernel))), torch.nan
    )
    if "features" in found:
        finite, features = _finite_or_zero(found.pop("features"))
        singular = torch.linalg.svdvals(features).cumsum(-1)
        rank = (singular < (1 - RANK_TOLERANCE) * singular[:, -1:]).sum(-1) + (singular[:, -1] > 0)
        found["effective_rank"] = torch.where(finite, rank, torch.nan)
        found["dead_units"] = torch.where(finite, (features == 0).all(1).float().mean(-1), torch.nan)
    return found


def _top_eigenvalue(matrix: Tensor) -> float:
    """By NumPy, since PyTorch's solver gives up on the repeated rows that few states lead to."""
    try:
        return np.linalg.eigvals(matrix.numpy()).real.max()
    except np.linalg.LinAlgError:
        return np.nan


def _finite_or_zero(matrices: Tensor) -> tuple[Tensor, Tensor]:
    finite = matrices.isfinite().flatten(1).all(1)
    return finite, torch.where(finite[:, None, None], matrices, 0).double()
