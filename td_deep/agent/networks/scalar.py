"""One learned number, such as a temperature."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from td_deep.agent.networks.base import Network, Sizes


class SameEverywhere(nn.Module):
    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.value = nn.Parameter(value)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value.expand(len(inputs), -1)


@dataclass(frozen=True)
class Scalar(Network):
    """Its one weight is `value`, which starts at 0, and is the output for every observation."""

    deep = False

    def build(self, sizes: Sizes) -> nn.Module:
        return SameEverywhere(torch.zeros(sizes.outputs))
