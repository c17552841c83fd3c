"""CartPole-v1 and Acrobot-v1 in JAX, for one copy and with nothing that the benchmark does not need."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

TIME_LIMIT = 500


class Task(NamedTuple):
    actions: int
    start_spread: float
    step: Callable[[Array, Array], tuple[Array, Array | float, Array]]  # to state, reward, terminated
    observe: Callable[[Array], Array]

    def reset(self, uniforms: Array) -> Array:
        return self.start_spread * (2 * uniforms - 1)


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


TASKS = {
    "cartpole": Task(2, 0.05, step_cartpole, lambda state: state),
    "acrobot": Task(3, 0.1, step_acrobot, observe_acrobot),
}
