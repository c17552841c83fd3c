"""Stable-Baselines3's DQN on an Atari game, with td_deep's defaults. It prints its steps a second."""

import sys
import time

import ale_py
import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack


def main(game: str, steps: int, warmup: int) -> None:
    gymnasium.register_envs(ale_py)
    name = "ALE/" + game.title().replace("_", "") + "-v5"
    plain = {"noop_max": 0, "terminal_on_life_loss": False}
    env = VecFrameStack(make_atari_env(name, seed=0, env_kwargs={"frameskip": 1}, wrapper_kwargs=plain), 4)
    dqn = DQN(
        "CnnPolicy",
        env,
        learning_rate=6.25e-5,
        buffer_size=steps,
        learning_starts=warmup,
        target_update_interval=8000,
        exploration_fraction=1.0,
        exploration_final_eps=1 - 0.99 * steps / 250_000,
        seed=0,
    )
    began = time.perf_counter()
    dqn.learn(steps)
    print(steps / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
