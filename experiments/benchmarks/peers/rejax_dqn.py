"""rejax's DQN, vmapped over runs. Unlike the other peers, it treats a time limit as a true end."""

import time

import jax
import rejax
from jax import Array
from jax_device import configure, peak_memory
from workload import (
    EPSILON,
    GAMMA,
    GYMNASIUM_IDS,
    TARGET_PERIOD,
    Workload,
    parse_workload,
    recent_return,
    report,
    report_unsupported,
)


def build(work: Workload) -> rejax.DQN:
    dqn = rejax.DQN.create(
        env=GYMNASIUM_IDS[work.problem],
        agent_kwargs={"activation": "relu"},
        ddqn=work.double,
        gamma=GAMMA,
        eps_start=EPSILON,
        eps_end=EPSILON,
        learning_rate=work.lr,
        buffer_size=work.capacity,
        fill_buffer=0,
        batch_size=work.batch_size,
        target_update_freq=TARGET_PERIOD,
        polyak=0.0,
        total_timesteps=work.steps,
        eval_freq=work.steps,
        skip_initial_evaluation=True,
    )
    # `create` has no setting for the widths, and would evaluate on 128 extra episodes.
    agent = dqn.agent.clone(hidden_layer_sizes=tuple(work.layers))
    return dqn.replace(agent=agent, eval_callback=lambda *_: 0.0)


def main() -> None:
    work = parse_workload(__doc__)
    if work.n > 1:
        report_unsupported("rejax's DQN has no n-step returns")
        return
    configure(work.precision)
    dqn = build(work)

    def train(key: Array) -> tuple[Array, Array]:
        replay = dqn.train(key)[0].replay_buffer.data
        return replay.reward, replay.done

    keys = jax.random.split(jax.random.PRNGKey(0), work.runs)
    compiled = jax.jit(jax.vmap(train)).lower(keys).compile()
    began = time.perf_counter()
    rewards, ends = jax.block_until_ready(compiled(keys))
    rate = work.runs * work.steps / (time.perf_counter() - began)
    report(rate, recent_return(rewards, ends, work.steps), peak_memory())


if __name__ == "__main__":
    main()
