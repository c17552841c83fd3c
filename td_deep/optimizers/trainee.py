"""A network with its optimizer, and their state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import Weights
from td_deep.networks.function import ValueFunction
from td_deep.optimizers.base import Optimizer
from td_deep.optimizers.targets import Target


class NetworkState(NamedTuple):
    weights: Weights
    target_weights: Weights  # with its own copy of the statistics that training changes
    buffers: Weights  # never learned by gradient; the target shares those that it has no copy of
    optimizer: Any


@dataclass(frozen=True)
class Trainee:
    network: ValueFunction
    optimizer: Optimizer

    def init(self, weights: Weights, buffers: Weights) -> NetworkState:
        moments = as_state("optimizer: the state from init", self.optimizer.init(weights), self.optimizer.lr)
        return NetworkState(weights, self.followed(weights, buffers), buffers, moments)

    def followed(self, weights: Weights, buffers: Weights) -> Weights:
        changing = self.network.call.changing
        return weights | {name: buffers[name] for name in changing if buffers[name].is_floating_point()}

    def step(
        self, state: NetworkState, direction: Weights, buffers: Weights, count: Tensor, step_size: Tensor
    ) -> NetworkState:
        weights, moments = self.optimizer.step(state.weights, direction, state.optimizer, count, step_size)
        return state._replace(
            weights=conform("optimizer: the new weights", weights, state.weights),
            buffers=buffers,
            optimizer=conform("optimizer: the new state", moments, state.optimizer),
        )

    def follow(self, state: NetworkState, target: Target, updates: Tensor) -> NetworkState:
        moved = target.follow(state.target_weights, self.followed(state.weights, state.buffers), updates)
        return state._replace(target_weights=conform("target: the new weights", moved, state.target_weights))
