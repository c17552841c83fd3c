"""rejax's PQN, TD3 or SAC, vmapped over runs. It prints its rate, and the work that it did, as JSON."""

import argparse
import json
import time
from typing import Any

import jax
import numpy as np
import rejax
from jax_device import configure


def build(rule: str, steps: int) -> Any:
    """The settings that versus_rejax.py gives td_deep. rejax fixes two layers of 64 for PQN and TD3."""
    common = {"total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True, "gamma": 0.99}
    replay = {
        "env": "Pendulum-v1",
        "learning_rate": 1e-3,
        "buffer_size": steps,
        "fill_buffer": 98 if rule == "td3" else 99,  # either way, the first update is at step 100
        "batch_size": 128,
        "polyak": 0.995,
    }
    if rule == "pqn":
        made = rejax.PQN.create(
            env="CartPole-v1",
            learning_rate=1e-3,
            max_grad_norm=10,
            td_lambda=0.95,
            num_envs=32,
            num_steps=64,
            num_epochs=4,
            num_minibatches=16,
            eps_end=0.2,
            exploration_fraction=0.2,
            **common,
        )
    elif rule == "td3":
        relu = {f"{part}_kwargs": {"activation": "relu"} for part in ("actor", "critic")}
        made = rejax.TD3.create(exploration_noise=0.2, **relu, **replay, **common)
    else:
        made = rejax.SAC.create(**replay, **common)
    return made.replace(eval_callback=lambda *_: 0.0)  # it would play 128 extra episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule", choices=["pqn", "td3", "sac"])
    parser.add_argument("runs", type=int)
    parser.add_argument("steps", type=int)
    given = parser.parse_args()
    configure("float32")
    algorithm = build(given.rule, given.steps)

    def train(key: jax.Array) -> Any:
        state = algorithm.train(key)[0]
        networks = [state.q_ts] if given.rule == "pqn" else [state.critic_ts, state.actor_ts]
        return state.global_step, networks[0].step, [network.params for network in networks]

    keys = jax.random.split(jax.random.PRNGKey(0), given.runs)
    compiled = jax.jit(jax.vmap(train)).lower(keys).compile()
    began = time.perf_counter()
    steps, updates, weights = jax.block_until_ready(compiled(keys))
    measured = {
        "steps_per_second": int(np.sum(steps)) / (time.perf_counter() - began),
        "updates": int(updates[0]),
        "weights": sum(leaf[0].size for leaf in jax.tree.leaves(weights)),
    }
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
