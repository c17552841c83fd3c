"""Hold the hidden layers' weights to their first norms."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.interventions.base import Change, Intervention, NetworkView
from td_deep.agent.networks.layers import Layer
from td_deep.core.errors import InputError
from td_deep.core.settings import Count, PerRun
from td_deep.core.trees import Weights, norm


@dataclass(frozen=True)
class Projection(Intervention):
    """W ← W ‖W₀‖ / ‖W‖ (Lyle et al. 2024). Under LayerNorm it keeps the effective step size from falling.

    Output layers and biases stay free, so that the values can take any size. So does a layer that began at 0.
    """

    period: PerRun[Count] = 1

    def init(self, weights: Weights) -> Any:
        return {name: norm({name: weight}) for name, weight in weights.items() if weight.ndim > 1}

    def check(self, layers: tuple[Layer, ...]) -> None:
        if all(layer.is_output for layer in layers):
            raise InputError("intervention: projection needs a network with a hidden layer")

    def apply(self, weights: Weights, state: Any, network: NetworkView) -> Change:
        def projected(name: str) -> Tensor:
            now = norm({name: weights[name]})
            return weights[name] * torch.where((state[name] > 0) & (now > 0), state[name] / now, 1)

        free = {name for layer in network.layers if layer.is_output for name in layer.weights}
        return Change(weights | {name: projected(name) for name in state if name not in free}, state)
