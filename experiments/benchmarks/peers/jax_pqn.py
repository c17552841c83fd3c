"""PQN on gymnax's MinAtar, as vmap and scan, with td_deep's defaults. It prints its return and its rate."""

import sys
import time
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import optax
from flax import linen

ENVS, LENGTH, EPOCHS, MINIBATCHES, GAMMA, LAMBDA = 128, 32, 2, 32, 0.99, 0.65


class Network(linen.Module):
    actions: int

    @linen.compact
    def __call__(self, images: Any) -> Any:
        # A product over patches, since a convolution that is batched over runs is far slower on a CPU.
        patches = jnp.concatenate([images[:, i : i + 8, j : j + 8] for i in range(3) for j in range(3)], -1)
        maps = linen.relu(linen.LayerNorm()(linen.Dense(16)(patches).reshape(len(images), -1)))
        return linen.Dense(self.actions)(linen.relu(linen.LayerNorm()(linen.Dense(128)(maps))))


def main(game: str, steps: int, runs: int) -> None:
    env, rules = gymnax.make(game.title().replace("_", "") + "-MinAtar")
    iterations = steps // (ENVS * LENGTH)
    step_size = optax.linear_schedule(5e-4, 0, iterations * EPOCHS * MINIBATCHES)
    network, adam = (
        Network(env.num_actions),
        optax.chain(optax.clip_by_global_norm(10), optax.adam(step_size)),
    )

    def iteration(carry: Any, given: Any) -> Any:
        (weights, moments, seen, states), (key, number) = carry, given
        epsilon = jnp.maximum(1 - 0.95 * number * ENVS * LENGTH / 200_000, 0.05)

        def act(carry: Any, key: Any) -> Any:
            (seen, states), (explores, chooses, steps) = carry, jax.random.split(key, 3)
            values = network.apply(weights, seen)
            anything = jax.random.randint(chooses, (ENVS,), 0, env.num_actions)
            action = jnp.where(jax.random.uniform(explores, (ENVS,)) < epsilon, anything, values.argmax(-1))
            step = jax.vmap(env.step, (0, 0, 0, None))
            following, states, reward, done, _ = step(jax.random.split(steps, ENVS), states, action, rules)
            return (following, states), (seen, action, reward, done, values.max(-1))

        def back(later: Any, step: Any) -> Any:
            (total, best), (reward, done, own) = later, step
            total = reward + GAMMA * ~done * ((1 - LAMBDA) * best + LAMBDA * total)
            return (total, own), total

        def loss(weights: Any, seen: Any, action: Any, target: Any) -> Any:
            values = jnp.take_along_axis(network.apply(weights, seen), action[:, None], 1)[:, 0]
            return ((values - target) ** 2).mean() / 2

        def learn(carry: Any, rows: Any) -> Any:
            change, moments = adam.update(jax.grad(loss)(carry[0], *(each[rows] for each in data)), carry[1])
            return (optax.apply_updates(carry[0], change), moments), None

        (seen, states), (stored, actions, *rest) = jax.lax.scan(
            act, (seen, states), jax.random.split(key, LENGTH)
        )
        last = network.apply(weights, seen).max(-1)
        _, targets = jax.lax.scan(back, (last, last), rest, reverse=True)
        data = [each.reshape(ENVS * LENGTH, *each.shape[2:]) for each in (stored, actions, targets)]
        orders = jax.vmap(lambda key: jax.random.permutation(key, ENVS * LENGTH))(
            jax.random.split(key, EPOCHS)
        )
        (weights, moments), _ = jax.lax.scan(
            learn, (weights, moments), orders.reshape(EPOCHS * MINIBATCHES, -1)
        )
        return (weights, moments, seen, states), (rest[0].sum(), rest[1].sum())

    def train(key: Any) -> Any:
        seen, states = jax.vmap(env.reset, (0, None))(jax.random.split(key, ENVS), rules)
        weights = network.init(key, seen)
        each = jax.random.split(key, iterations), jnp.arange(iterations)
        (weights, *_), (rewards, endings) = jax.lax.scan(
            iteration, (weights, adam.init(weights), seen, states), each
        )
        return weights, rewards[-iterations // 10 :].sum(), endings[-iterations // 10 :].sum()

    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    compiled = jax.jit(jax.vmap(train)).lower(keys).compile()
    began = time.perf_counter()
    _, rewards, endings = jax.block_until_ready(compiled(keys))
    print("Rewards and endings in the last tenth:", rewards, endings)
    print(runs * steps / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
