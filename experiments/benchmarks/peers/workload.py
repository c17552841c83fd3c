"""The work that every peer is given, and the one line of JSON that it answers with.

The work is DQN with a ReLU network, Adam and uniform replay, at one update per step.
"""

import argparse
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

GAMMA = 0.99
EPSILON = 0.1
TARGET_PERIOD = 100
RECENT_EPISODES = 5
GYMNASIUM_IDS = {"cartpole": "CartPole-v1", "acrobot": "Acrobot-v1"}


@dataclass(frozen=True)
class Workload:
    problem: str
    runs: int
    layers: list[int]
    batch_size: int
    capacity: int
    steps: int
    n: int
    double: bool
    precision: str
    lr: float


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_workload(description: str | None) -> Workload:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--problem", choices=[*GYMNASIUM_IDS, "breakout"], default="cartpole")
    parser.add_argument("--runs", type=count, default=64)
    parser.add_argument("--layers", type=count, nargs="+", default=[64, 64], help="hidden widths")
    parser.add_argument("--batch-size", type=count, default=32)
    parser.add_argument("--capacity", type=count, default=10_000, help="of each run's replay")
    parser.add_argument("--steps", type=count, default=5000, help="of each run")
    parser.add_argument("--n", type=count, default=1, help="rewards before the bootstrap")
    parser.add_argument("--double", action="store_true", help="double Q-learning")
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32", help="on a GPU")
    parser.add_argument("--lr", type=float, default=1e-3)
    return Workload(**vars(parser.parse_args()))


def recent_return(rewards: ArrayLike, ends: ArrayLike, steps: int) -> float | None:
    """The mean over runs of each run's last few whole episodes, read from replay rings of [runs, capacity].

    Reading replay afterward gives every peer the same measure, at no cost to its timed loop.
    """
    means = []
    for ring, end_ring in zip(np.asarray(rewards), np.asarray(ends), strict=True):
        kept = np.arange(max(0, steps - len(ring)), steps) % len(ring)
        totals = np.cumsum(ring[kept], dtype=np.float64)[end_ring[kept] != 0]
        # Once the ring has wrapped, its first episode may have lost its start.
        returns = np.diff(totals) if steps > len(ring) else np.diff(totals, prepend=0)
        if len(returns):
            means.append(returns[-RECENT_EPISODES:].mean())
    return float(np.mean(means)) if means else None


def report(updates_per_second: float, episode_return: float | None, device_memory_bytes: int | None) -> None:
    measured = {
        "updates_per_second": updates_per_second,
        "episode_return": episode_return,
        "device_memory_bytes": device_memory_bytes,
    }
    print(json.dumps(measured))


def report_unsupported(reason: str) -> None:
    print(json.dumps({"unsupported": reason}))
