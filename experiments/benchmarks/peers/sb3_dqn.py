"""Stable-Baselines3's DQN: one run on one core, whatever --runs says.

It keeps its own Huber loss and gradient clipping, which have no switch.
"""

import time

import torch
from stable_baselines3 import DQN
from workload import (
    EPSILON,
    GAMMA,
    GYMNASIUM_IDS,
    TARGET_PERIOD,
    parse_workload,
    recent_return,
    report,
    report_unsupported,
)


def main() -> None:
    work = parse_workload(__doc__)
    if work.double:
        report_unsupported("Stable-Baselines3's DQN has no double Q-learning")
        return
    torch.set_num_threads(1)
    dqn = DQN(
        "MlpPolicy",
        GYMNASIUM_IDS[work.problem],
        policy_kwargs={"net_arch": work.layers},
        gamma=GAMMA,
        n_steps=work.n,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        learning_rate=work.lr,
        buffer_size=work.capacity,
        learning_starts=0,
        batch_size=work.batch_size,
        train_freq=1,
        target_update_interval=TARGET_PERIOD,
        device="cpu",
        seed=0,
    )
    began = time.perf_counter()
    dqn.learn(work.steps)
    rate = work.steps / (time.perf_counter() - began)
    replay = dqn.replay_buffer
    assert replay is not None
    report(rate, recent_return(replay.rewards.T, replay.dones.T, work.steps), None)


if __name__ == "__main__":
    main()
