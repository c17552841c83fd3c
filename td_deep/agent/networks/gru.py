"""A network with memory."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le
from torch import Tensor, nn

from td_deep.agent.networks.base import Network, Sizes


class Recurrent(nn.Module):
    """It is called once for each step. The run carries the cell's state, as it does for any module."""

    def __init__(self, inputs: int, width: int, outputs: int, layer_norm: bool) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, width)
        self.norm = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.cell = nn.GRUCell(width, width)
        self.output = nn.Linear(width, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.cell(self.norm(self.input(inputs.flatten(1))).relu()))


@dataclass(frozen=True)
class GRU(Network):
    """One rectified layer, a gated recurrent unit (Cho et al. 2014), and a linear output, as in DRQN."""

    width: Annotated[int, Ge(1), Le(2048)] = 32
    layer_norm: bool = False

    def build(self, sizes: Sizes) -> nn.Module:
        return Recurrent(math.prod(sizes.inputs), self.width, sizes.outputs, self.layer_norm)
