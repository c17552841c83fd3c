"""DQN on CartPole in one file, with a watcher.

python dqn.py [--no-target] [--seed N] [--steps N] [--bug NAME]
"""

import argparse
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import td_deep

GAMMA, BATCH, CAPACITY, WARMUP, TARGET_PERIOD = 0.99, 32, 10_000, 500, 100
BUGS = ("bootstrap_through_ending", "broadcast_target", "target_keeps_gradient", "wrong_discount")


def td_target(network, reward, next_observation, terminated, bug):
    with torch.set_grad_enabled(bug == "target_keeps_gradient"):
        next_value = network(next_observation).amax(1, keepdim=bug == "broadcast_target")
        goes_on = 1 if bug == "bootstrap_through_ending" else 1 - terminated
        return reward + (0.9 if bug == "wrong_discount" else GAMMA) * goes_on * next_value


def train(seed=0, steps=50_000, no_target=False, bug=None, make_watcher=td_deep.Watcher, **options):
    torch.manual_seed(seed)
    random, env = np.random.default_rng(seed), gym.make("CartPole-v1")
    q_network = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    # The gradient of a separate target network would reach no weight that learns.
    target_network = q_network if no_target or bug == "target_keeps_gradient" else copy.deepcopy(q_network)
    optimizer = torch.optim.Adam(q_network.parameters(), lr=1e-3)
    replay = [np.zeros((CAPACITY, *shape), np.float32) for shape in ((4,), (), (), (4,), ())]
    state, episode_return = env.reset(seed=seed)[0], 0.0

    name = bug or ("no target" if no_target else "target network")
    with make_watcher(q_network, GAMMA, name=name, seed=seed, **options) as watcher:
        for step in range(1, steps + 1):
            if random.random() < max(0.05, 1 - step / 10_000):
                choice = int(random.integers(2))
            else:
                with torch.no_grad():
                    choice = int(q_network(torch.from_numpy(state)).argmax())
            next_state, paid, ended, cut, _ = env.step(choice)
            for column, value in zip(replay, (state, choice, paid, next_state, ended), strict=True):
                column[(step - 1) % CAPACITY] = value
            state, episode_return = next_state, episode_return + paid
            if ended or cut:
                watcher.episode(episode_return)
                state, episode_return = env.reset()[0], 0.0
            if step < WARMUP:
                continue

            rows = random.integers(min(step, CAPACITY), size=BATCH)
            batch = [torch.from_numpy(column[rows]) for column in replay]
            observation, action, reward, next_observation, terminated = batch
            target = td_target(target_network, reward, next_observation, terminated, bug)
            prediction = q_network(observation).gather(1, action.long()[:, None])[:, 0]
            loss = (prediction - target).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            watcher.update(step, *batch, target=target, prediction=prediction)
            if step % TARGET_PERIOD == 0:
                target_network.load_state_dict(q_network.state_dict())
    return q_network, watcher


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-target", action="store_true", help="bootstrap from the network itself")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--bug", choices=BUGS, help="plant one, for the watcher to find")
    parser.add_argument("--out", default="outputs/dqn")
    train(**vars(parser.parse_args()))
