"""Stable-Baselines3's DQN, SAC or TD3, with a watcher.

python with_sb3.py [dqn|sac|td3] [--no-target] [--seed N] [--steps N]
"""

import argparse

from stable_baselines3 import DQN, SAC, TD3

from td_deep.sb3 import WatchCallback


def make_model(algorithm, seed=0, no_target=False):
    """A target network that is copied after every update is no target network."""
    if algorithm == "dqn":
        return DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=1e-3,
            buffer_size=10_000,
            train_freq=1,
            target_update_interval=1 if no_target else 100,
            exploration_fraction=0.5,
            seed=seed,
        )
    kind = {"sac": SAC, "td3": TD3}[algorithm]
    return kind("MlpPolicy", "Pendulum-v1", tau=1.0 if no_target else 0.005, seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", nargs="?", choices=("dqn", "sac", "td3"), default="dqn")
    parser.add_argument("--no-target", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--out", default="outputs/sb3")
    given = parser.parse_args()
    model = make_model(given.algorithm, given.seed, given.no_target)
    model.learn(given.steps, callback=WatchCallback(out=given.out))
