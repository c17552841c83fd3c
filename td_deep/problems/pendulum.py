"""Swinging a pendulum upright, with too little torque to lift it directly."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.core.actions import Box
from td_deep.core.random import Random
from td_deep.core.settings import Count
from td_deep.problems.base import Environment

GRAVITY = 10.0
SECONDS_PER_STEP = 0.05
MAX_SPIN = 8.0
MAX_TORQUE = 2.0
SURFACE_POINTS = 32


@dataclass(frozen=True)
class Pendulum(Environment):
    """Gymnasium's Pendulum-v1: a rod of mass and length 1. It never ends.

    The state is (angle from upright, angular velocity), which is observed as (cos, sin, angular velocity).
    """

    time_limit: Count | None = 200

    actions = Box((-MAX_TORQUE,), (MAX_TORQUE,))
    max_reward = math.pi**2 + 0.1 * MAX_SPIN**2 + 0.001 * MAX_TORQUE**2

    def reset(self, random: Random) -> Tensor:
        angle, spin = (2 * random.uniform(2) - 1).unbind()
        return torch.stack([math.pi * angle, spin])

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        (angle, spin), torque = state.unbind(), action[0]
        cost = angle * angle + 0.1 * spin * spin + 0.001 * torque * torque
        spin = spin + SECONDS_PER_STEP * (1.5 * GRAVITY * angle.sin() + 3 * torque)
        spin = spin.clamp(-MAX_SPIN, MAX_SPIN)
        angle = angle + SECONDS_PER_STEP * spin
        angle = angle - 2 * math.pi * (angle / (2 * math.pi) + 0.5).floor()
        return torch.stack([angle, spin]), -cost, torch.zeros_like(cost, dtype=torch.bool)

    def observe(self, state: Tensor) -> Tensor:
        angle, spin = state.unbind(-1)
        return torch.stack([angle.cos(), angle.sin(), spin], -1)

    def expert(self, observation: Tensor) -> Tensor:
        """Pump the energy toward that of standing still upright, and balance near the top."""
        cos, sin, spin = observation.unbind()
        lacking = 1.5 * GRAVITY * (1 - cos) - spin * spin / 2
        pump = torch.where(spin < 0, -lacking, lacking)
        return torch.where(cos > 0.9, -10 * sin - 2 * spin, pump).clamp(-MAX_TORQUE, MAX_TORQUE)[None]

    def surface(self) -> Tensor:
        """As a picture: the angle grows to the right from −π, and the angular velocity upward."""
        angles = torch.linspace(-math.pi, math.pi, SURFACE_POINTS)
        spins = torch.linspace(MAX_SPIN, -MAX_SPIN, SURFACE_POINTS)
        return self.observe(torch.stack(torch.meshgrid(angles, spins, indexing="xy"), dim=-1))
