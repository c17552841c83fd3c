"""The one-parameter approximator of Tsitsiklis and Van Roy (1997), which diverges on-policy."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from td_deep.agent.networks.base import Network, Sizes
from td_deep.core.errors import InputError


class SpiralCurve(nn.Module):
    """V(θ) = exp(θ(Q + εI)) V₀. On the plane of values that sum to zero, Q² = -3/4, so Q only rotates."""

    start: Tensor
    quarter_turn: Tensor
    FREQUENCY = math.sqrt(3) / 2

    def __init__(self, theta: float, epsilon: float) -> None:
        super().__init__()
        generator = torch.tensor([[1, 0.5, 1.5], [1.5, 1, 0.5], [0.5, 1.5, 1]], dtype=torch.float64)
        self.epsilon = epsilon
        self.theta = nn.Parameter(generator.new_tensor([theta]))
        self.register_buffer("start", generator.new_tensor([-10, -10, 20]))
        self.register_buffer("quarter_turn", generator @ self.start / self.FREQUENCY)

    def forward(self, states: Tensor) -> Tensor:
        angle = self.FREQUENCY * self.theta
        values = (self.epsilon * self.theta).exp() * (
            angle.cos() * self.start + angle.sin() * self.quarter_turn
        )
        return values[states, None]


@dataclass(frozen=True)
class Spiral(Network):
    theta: float = -7.0
    epsilon: float = 0.05

    reads_state_index = True
    deep = False

    def build(self, sizes: Sizes) -> nn.Module:
        if sizes.model is None or sizes.model.states != 3 or sizes.outputs != 1:
            raise InputError("network: the spiral gives the state values of a three-state problem only")
        return SpiralCurve(self.theta, self.epsilon)
