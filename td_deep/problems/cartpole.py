"""Balancing a pole on a cart."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count
from td_deep.problems.base import Environment

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5
FORCE = 10.0
SECONDS_PER_STEP = 0.02
MAX_POSITION = 2.4
MAX_ANGLE = math.radians(12)


@dataclass(frozen=True)
class CartPole(Environment):
    """Barto, Sutton and Anderson (1983) without friction, in Euler steps: Gymnasium's CartPole-v1.

    The state is (position, velocity, angle, angular velocity). Action 0 pushes left and 1 right.
    Every step pays 1, the last one too.
    """

    time_limit: Count | None = 500

    actions = 2
    max_reward = 1.0

    def reset(self, random: Random) -> Tensor:
        return 0.1 * random.uniform(4) - 0.05

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, float, Tensor]:
        _, velocity, angle, spin = state.unbind()
        sin, cos = angle.sin(), angle.cos()
        force = FORCE * (2 * action.to(state.dtype) - 1)

        thrust = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cos * cos)
        angular_acceleration = (GRAVITY * sin - cos * thrust) / inertia
        acceleration = thrust - POLE_MASS * HALF_LENGTH / TOTAL_MASS * angular_acceleration * cos

        state = state + SECONDS_PER_STEP * torch.stack([velocity, acceleration, spin, angular_acceleration])
        return state, 1.0, (state[0].abs() > MAX_POSITION) | (state[2].abs() > MAX_ANGLE)

    def expert(self, observation: Tensor) -> Tensor:
        """Push the way the pole is about to lean, tilting it slightly toward the middle of the track."""
        position, velocity, angle, spin = observation.unbind()
        return (angle + 0.3 * spin + 0.02 * position + 0.06 * velocity > 0).long()
