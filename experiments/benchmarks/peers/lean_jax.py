"""The baseline to beat: DQN in plain JAX, scanned over steps and vmapped over runs, with no logging."""

import itertools
import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax_device import configure, peak_memory
from jax_tasks import CHANNELS, SIDE, STICKINESS, TASKS, Task
from workload import EPSILON, GAMMA, TARGET_PERIOD, Workload, parse_workload, recent_return, report

CHUNKS = 5  # the first warms up, and the rest are timed
ACTING_DRAWS = 7  # whether to explore, which action, a fresh state, and whether the last action sticks
KERNEL = 3

# A transition is one row, so that sampling is one gather: these columns, then both observations.
ACTION, REWARD, DISCOUNT, END, OBSERVATIONS = range(5)

Layers = list[tuple[Array, Array]]


class Run(NamedTuple):
    online: Layers
    target: Layers
    moments: tuple[Layers, Layers]
    replay: Array
    state: Array
    age: Array
    key: Array


def convolved(filters: Array, bias: Array, frames: Array) -> Array:
    """As a product with patches, since a convolution under vmap is a slow grouped one."""
    leading, inner = frames.shape[:-1], SIDE - KERNEL + 1
    images = (frames.astype(int).reshape(*leading, SIDE, SIDE, 1) >> jnp.arange(CHANNELS)) & 1
    offsets = itertools.product(range(KERNEL), repeat=2)
    patches = jnp.concatenate([images[..., i : i + inner, j : j + inner, :] for i, j in offsets], -1)
    return jax.nn.relu(patches.astype(float) @ filters + bias).reshape(*leading, -1)


def action_values(layers: Layers, inputs: Array) -> Array:
    if inputs.shape[-1] == SIDE * SIDE:
        inputs, layers = convolved(*layers[0], inputs), layers[1:]
    *hidden, (output_matrix, output_bias) = layers
    for matrix, bias in hidden:
        inputs = jax.nn.relu(inputs @ matrix + bias)
    return inputs @ output_matrix + output_bias


def select(values: Array, actions: Array) -> Array:
    """With a one-hot mask, since the gradient of a gather is a slow scatter."""
    return (values * jax.nn.one_hot(actions, values.shape[-1])).sum(-1)


@dataclass(frozen=True)
class DQN:
    work: Workload
    task: Task

    def start(self, key: Array) -> Run:
        key, reset_key, *layer_keys = jax.random.split(key, len(self.work.layers) + 3)
        state = self.task.reset(jax.random.uniform(reset_key, (4,)))
        sizes = [self.task.observe(state).size, *self.work.layers, self.task.actions]
        shapes, layers = list(itertools.pairwise(sizes)), []
        if self.task.pixels:  # the first layer's size is its number of channels
            shapes[:2] = (KERNEL**2 * CHANNELS, sizes[1]), ((SIDE - KERNEL + 1) ** 2 * sizes[1], sizes[2])
        for layer_key, (inputs, outputs) in zip(layer_keys, shapes, strict=True):
            drawn = jax.random.uniform(layer_key, (inputs + 1, outputs), minval=-1) / math.sqrt(inputs)
            layers.append((drawn[:-1], drawn[-1]))  # as torch.nn.Linear starts
        replay = jnp.zeros((self.work.capacity, OBSERVATIONS + 2 * sizes[0]))
        zeros = jax.tree.map(jnp.zeros_like, layers)
        return Run(layers, layers, (zeros, zeros), replay, state, jnp.array(0), key)

    def act(self, run: Run, t: Array, uniforms: Array) -> Run:
        observation = self.task.observe(run.state)
        action = jnp.where(
            uniforms[0] < EPSILON,
            (uniforms[1] * self.task.actions).astype(int),
            action_values(run.online, observation).argmax(),
        )
        executed = jnp.where(uniforms[-1] < STICKINESS, run.state[-1], action) if self.task.pixels else action
        state, reward, terminated = self.task.step(run.state, executed)
        end = terminated | (run.age + 1 == self.task.time_limit)
        scalars = jnp.array([action, reward, GAMMA * ~terminated, end])
        row = jnp.concatenate([scalars, observation, self.task.observe(state)])
        return run._replace(
            replay=run.replay.at[t % self.work.capacity].set(row),
            state=jnp.where(end, self.task.reset(uniforms[2:6]), state),
            age=jnp.where(end, 0, run.age + 1),
        )

    def sample(self, replay: Array, t: Array, uniforms: Array) -> Array:
        """A batch of n-step transitions. Each stops early where its episode ends, or at the newest row."""
        capacity = self.work.capacity
        first = (uniforms * jnp.minimum(t + 1, capacity)).astype(int)
        batch = replay[first]
        successor = (replay.shape[1] + OBSERVATIONS) // 2
        for k in range(1, self.work.n):
            later = replay[(first + k) % capacity]
            longer = later.at[:, OBSERVATIONS:successor].set(batch[:, OBSERVATIONS:successor])
            reward = batch[:, REWARD] + batch[:, DISCOUNT] * later[:, REWARD]
            scalars = [batch[:, ACTION], reward, batch[:, DISCOUNT] * later[:, DISCOUNT]]
            longer = longer.at[:, :END].set(jnp.stack(scalars, axis=1))
            continues = (batch[:, END] == 0) & (k <= (t - first) % capacity)
            batch = jnp.where(continues[:, None], longer, batch)
        return batch

    def learn(self, run: Run, t: Array, uniforms: Array) -> Run:
        batch = self.sample(run.replay, t, uniforms)
        observations, successors = jnp.split(batch[:, OBSERVATIONS:], 2, axis=1)
        values = action_values(run.target, successors)
        if self.work.double:
            bootstrap = select(values, action_values(run.online, successors).argmax(-1))
        else:
            bootstrap = values.max(-1)
        returns = batch[:, REWARD] + batch[:, DISCOUNT] * bootstrap

        def loss(layers: Layers) -> Array:
            return ((select(action_values(layers, observations), batch[:, ACTION]) - returns) ** 2).mean() / 2

        def adam(weight: Array, mean: Array, square: Array) -> Array:
            size = jnp.sqrt(square / (1 - 0.999 ** (t + 1))) + 1e-8
            return weight - self.work.lr / (1 - 0.9 ** (t + 1)) * mean / size

        gradient = jax.grad(loss)(run.online)
        moments = (
            jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, run.moments[0], gradient),
            jax.tree.map(lambda square, g: 0.999 * square + 0.001 * g * g, run.moments[1], gradient),
        )
        online = jax.tree.map(adam, run.online, *moments)
        target = jax.lax.cond((t + 1) % TARGET_PERIOD == 0, lambda: online, lambda: run.target)
        return run._replace(online=online, target=target, moments=moments)

    def step(self, run: Run, t: Array) -> tuple[Run, None]:
        """One draw serves the whole step, which is cheaper than splitting a key for each purpose."""
        batch_size = self.work.batch_size
        uniforms = jax.random.uniform(jax.random.fold_in(run.key, t), (batch_size + ACTING_DRAWS,))
        return self.learn(self.act(run, t, uniforms[batch_size:]), t, uniforms[:batch_size]), None

    def train(self, run: Run, times: Array) -> Run:
        return jax.lax.scan(self.step, run, times)[0]


def main() -> None:
    work = parse_workload(__doc__)
    configure(work.precision)
    dqn = DQN(work, TASKS[work.problem])
    runs = jax.jit(jax.vmap(dqn.start))(jax.random.split(jax.random.key(0), work.runs))
    # Time is shared by all runs, which keeps the target copy a branch and the replay write a slice.
    train = jax.jit(jax.vmap(dqn.train, in_axes=(0, None)), donate_argnums=0)

    warm_up, *timed = times = jnp.arange(math.ceil(work.steps / CHUNKS) * CHUNKS).reshape(CHUNKS, -1)
    runs = jax.block_until_ready(train(runs, warm_up))
    began = time.perf_counter()
    for chunk in timed:
        runs = train(runs, chunk)
    jax.block_until_ready(runs)
    rate = work.runs * (times.size - warm_up.size) / (time.perf_counter() - began)
    memory = peak_memory()
    report(rate, recent_return(runs.replay[..., REWARD], runs.replay[..., END], times.size), memory)


if __name__ == "__main__":
    main()
