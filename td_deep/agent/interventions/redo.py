"""Recycle dormant units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.interventions.base import Change, Intervention, NetworkView
from td_deep.agent.networks.layers import Layer
from td_deep.core.errors import InputError
from td_deep.core.settings import Count, Fraction, PerRun
from td_deep.core.trees import Weights


@dataclass(frozen=True)
class ReDo(Intervention):
    """A dormant unit gets fresh incoming weights, and outgoing ones of zero (Sokar et al. 2023).

    It is dormant if its mean |output| is at most `threshold` times its layer's. The state is their share.
    """

    period: PerRun[Count] = 1000
    threshold: PerRun[Fraction] = 0.1

    def init(self, weights: Weights) -> Any:
        return 0.0

    def check(self, layers: tuple[Layer, ...]) -> None:
        if not any(layer.feeds for layer in layers):
            raise InputError(
                "intervention: redo needs a linear or convolutional layer whose units only the next ones read"
            )

    def apply(self, weights: Weights, state: Any, network: NetworkView) -> Change:
        dormant = {name: sizes <= self.threshold * sizes.mean() for name, sizes in network.activity.items()}
        layers, weights = {layer.name: layer for layer in network.layers}, dict(weights)
        touched: dict[str, Tensor] = {}

        def put(name: str, axis: int, places: Tensor, new: Tensor | float) -> None:
            mask = places.reshape(*[1] * axis, -1, *[1] * (weights[name].ndim - axis - 1))
            weights[name], touched[name] = (
                torch.where(mask, new, weights[name]),
                mask | touched.get(name, mask),
            )

        for layer, units in dormant.items():
            for name in layers[layer].weights:
                put(name, 0, units, network.fresh[name])
        for layer, units in dormant.items():
            for name in (name for reader in layers[layer].feeds for name in layers[reader].weights):
                if weights[name].ndim > 1:
                    put(name, 1, layers[layer].at_inputs(units, weights[name].shape[1]), 0.0)
        share = torch.cat(list(dormant.values())).to(state.dtype).mean() if dormant else state
        return Change(weights, share, touched)

    def metrics(self, state: Any) -> Mapping[str, Tensor]:
        return {"recycled_units": state}
