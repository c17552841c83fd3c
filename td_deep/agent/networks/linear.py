"""Values that are linear in the weights: a table, and a weighted sum of features."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from td_deep.agent.networks.base import Network, Sizes
from td_deep.core.errors import InputError


class Table(nn.Module):
    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(values)

    def forward(self, states: Tensor) -> Tensor:
        return self.table[states]


class WeightedSum(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)

    def forward(self, features: Tensor) -> Tensor:
        return features.flatten(1) @ self.weight.T


@dataclass(frozen=True)
class Tabular(Network):
    reads_state_index = True
    deep = False
    linear = True
    is_table = True

    def build(self, sizes: Sizes) -> nn.Module:
        if sizes.model is None and sizes.states is None:
            raise InputError("network: a table needs a finite problem, and this one has continuous states")
        if sizes.model is None:
            return Table(torch.zeros(sizes.states or 0, sizes.outputs))
        return Table(torch.tensor(sizes.model.initial_values)[:, None].repeat(1, sizes.outputs))


@dataclass(frozen=True)
class Linear(Network):
    """No bias term: the features are exactly the problem's."""

    deep = False
    linear = True

    def build(self, sizes: Sizes) -> nn.Module:
        if sizes.model is None:
            return WeightedSum(torch.zeros(sizes.outputs, math.prod(sizes.inputs)))
        return WeightedSum(torch.tensor(sizes.model.initial_weights).repeat(sizes.outputs, 1))
