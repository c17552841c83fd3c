"""Swinging up a double pendulum that is driven at its elbow alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count
from td_deep.problems.base import Environment

GRAVITY = 9.8
SECONDS_PER_STEP = 0.2
MAX_SHOULDER_SPIN = 4 * math.pi
MAX_ELBOW_SPIN = 9 * math.pi

# The four coordinates stay apart between stages, so that a compiler sees one elementwise chain.
Coordinates = Sequence[Tensor]


def _rates(state: Coordinates, torque: Tensor) -> Coordinates:
    """Sutton and Barto's equations (1st edition, Figure 11.6), with the constants multiplied out.

    Each link has length, mass and moment of inertia 1, and its center of mass halfway along.
    """
    shoulder, elbow, shoulder_spin, elbow_spin = state
    sin, cos = elbow.sin(), elbow.cos()
    d1 = 3.5 + cos
    d2 = 1.25 + 0.5 * cos
    phi2 = 0.5 * GRAVITY * (shoulder + elbow).sin()
    phi1 = 1.5 * GRAVITY * shoulder.sin() + phi2 - (0.5 * elbow_spin + shoulder_spin) * elbow_spin * sin
    drive = torque + d2 / d1 * phi1 - 0.5 * shoulder_spin * shoulder_spin * sin - phi2
    elbow_acceleration = drive / (1.25 - d2 * d2 / d1)
    return shoulder_spin, elbow_spin, -(d2 * elbow_acceleration + phi1) / d1, elbow_acceleration


def _runge_kutta(state: Coordinates, torque: Tensor) -> Coordinates:
    def ahead(rates: Coordinates, steps: float) -> Coordinates:
        return [x + steps * SECONDS_PER_STEP * rate for x, rate in zip(state, rates, strict=True)]

    k1 = _rates(state, torque)
    k2 = _rates(ahead(k1, 1 / 2), torque)
    k3 = _rates(ahead(k2, 1 / 2), torque)
    k4 = _rates(ahead(k3, 1), torque)
    return ahead([a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)], 1 / 6)


def _wrap(angle: Tensor) -> Tensor:
    return (angle + math.pi).remainder(2 * math.pi) - math.pi


@dataclass(frozen=True)
class Acrobot(Environment):
    """Sutton (1996), as in Gymnasium's Acrobot-v1.

    The state is the two joints' angles, then their angular velocities. The actions are torques of -1, 0
    and 1. Every step pays -1, but for the one that lifts the tip a link's length above the shoulder.
    """

    time_limit: Count | None = 500

    actions = 3
    max_reward = 1.0

    def reset(self, random: Random) -> Tensor:
        return 0.2 * random.uniform(4) - 0.1

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        torque = action.to(state.dtype) - 1
        shoulder, elbow, shoulder_spin, elbow_spin = _runge_kutta(state.unbind(), torque)
        shoulder_spin = shoulder_spin.clamp(-MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN)
        elbow_spin = elbow_spin.clamp(-MAX_ELBOW_SPIN, MAX_ELBOW_SPIN)
        lifted = -shoulder.cos() - (shoulder + elbow).cos() > 1
        state = torch.stack([_wrap(shoulder), _wrap(elbow), shoulder_spin, elbow_spin])
        return state, lifted.to(state.dtype) - 1, lifted

    def observe(self, state: Tensor) -> Tensor:
        shoulder, elbow, *spins = state.unbind()
        return torch.stack([shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), *spins])

    def expert(self, observation: Tensor) -> Tensor:
        """Pump in energy, by turning the elbow against the shoulder's swing."""
        return 2 * (observation[4] < 0).long()
