"""CartPole-v1, Acrobot-v1 and MinAtar's Breakout in JAX, for one copy and with nothing to spare."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

SIDE, CHANNELS = 10, 4
STICKINESS = 0.1


class Task(NamedTuple):
    actions: int
    reset: Callable[[Array], Array]  # from four uniform numbers
    step: Callable[[Array, Array], tuple[Array, Array | float, Array]]  # to state, reward, terminated
    observe: Callable[[Array], Array]
    time_limit: int = 500
    pixels: bool = False  # a frame has one bit for each channel, and a state ends with the last action


def step_cartpole(state: Array, action: Array) -> tuple[Array, float, Array]:
    _, velocity, angle, spin = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    thrust = (20.0 * action - 10 + 0.05 * spin**2 * sin) / 1.1
    turning = (9.8 * sin - cos * thrust) / (2 / 3 - 0.05 / 1.1 * cos**2)
    state += 0.02 * jnp.stack([velocity, thrust - 0.05 / 1.1 * turning * cos, spin, turning])
    return state, 1.0, (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > jnp.pi / 15)


def step_acrobot(state: Array, action: Array) -> tuple[Array, Array, Array]:
    def rates(at: Array) -> Array:
        upper, lower, upper_spin, lower_spin = at
        sin, cos = jnp.sin(lower), jnp.cos(lower)
        inertia, coupling = 3.5 + cos, 1.25 + cos / 2
        lower_load = 4.9 * jnp.sin(upper + lower)
        upper_load = 14.7 * jnp.sin(upper) + lower_load - (lower_spin / 2 + upper_spin) * lower_spin * sin
        torque = action - 1 + coupling / inertia * upper_load - upper_spin**2 * sin / 2 - lower_load
        turning = torque / (1.25 - coupling**2 / inertia)
        return jnp.stack([upper_spin, lower_spin, -(coupling * turning + upper_load) / inertia, turning])

    k1 = rates(state)
    k2 = rates(state + 0.1 * k1)
    k3 = rates(state + 0.1 * k2)
    state += 0.2 / 6 * (k1 + 2 * k2 + 2 * k3 + rates(state + 0.2 * k3))
    max_spins = jnp.pi * jnp.array([4, 9])
    angles = (state[:2] + jnp.pi) % (2 * jnp.pi) - jnp.pi
    lifted = jnp.cos(state[0]) + jnp.cos(state[0] + state[1]) < -1
    return jnp.concatenate([angles, state[2:].clip(-max_spins, max_spins)]), lifted - 1.0, lifted


def observe_acrobot(state: Array) -> Array:
    upper, lower, *spins = state
    return jnp.stack([jnp.cos(upper), jnp.sin(upper), jnp.cos(lower), jnp.sin(lower), *spins])


def _wall() -> Array:
    return (jnp.arange(SIDE * SIDE) // SIDE - 1).astype(jnp.uint32) < 3


def reset_breakout(uniforms: Array) -> Array:
    column = (uniforms[0] < 0.5) * (SIDE - 1)
    ball = jnp.array([4, 3, column, 1, 1 - 2 * (column > 0), 3 * SIDE + column, 0])
    return jnp.concatenate([ball, _wall(), jnp.zeros(1, int)])


def step_breakout(state: Array, action: Array) -> tuple[Array, Array, Array]:
    (paddle, row, column, down, right, _, was_touching), bricks = state[:7], state[7:-1] > 0
    paddle = (paddle + (action == 2) - (action == 1)).clip(0, SIDE - 1)
    new_row, new_column = (row + down).clip(0, SIDE - 1), (column + right).clip(0, SIDE - 1)
    hit, at_floor = bricks & (jnp.arange(SIDE * SIDE) == new_row * SIDE + new_column), new_row == SIDE - 1
    broke = hit.any() & (was_touching == 0)
    on_top = at_floor & (paddle == column)
    on_corner = at_floor & (paddle == new_column) & ~on_top
    bounced = broke | on_top | on_corner
    down = jnp.where(bounced | (new_row == row), -down, down)
    right = jnp.where(on_corner | (new_column == column), -right, right)
    ball = [paddle, jnp.where(bounced, row, new_row), new_column, down, right, row * SIDE + column, hit.any()]
    bricks = (bricks & ~(hit & broke)) | (_wall() & at_floor & ~bricks.any())
    return jnp.concatenate([jnp.array(ball), bricks, action[None]]), broke * 1.0, at_floor & ~bounced


def observe_breakout(state: Array) -> Array:
    cells = jnp.arange(SIDE * SIDE)
    paddle, ball, trail = (
        cells == SIDE * (SIDE - 1) + state[0],
        cells == state[1] * SIDE + state[2],
        cells == state[5],
    )
    return (paddle + 2 * ball + 4 * trail + 8 * state[7:-1]).astype(float)


TASKS = {
    "cartpole": Task(2, lambda uniforms: 0.1 * uniforms - 0.05, step_cartpole, lambda state: state),
    "acrobot": Task(3, lambda uniforms: 0.2 * uniforms - 0.1, step_acrobot, observe_acrobot),
    "breakout": Task(3, reset_breakout, step_breakout, observe_breakout, 10_000, pixels=True),
}
