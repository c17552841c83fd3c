"""Rough times for a cohort, in seconds, by which `auto` chooses.

The processor's figures are measured on DQN. The GPU's come from a prototype of its kernel on an H200, and
are not measured with this code.
"""

from typing import NamedTuple

import torch

from td_deep.runner.gpus import Card

GPU_START = 8.0  # its context, compiling for both machines, and their comparison
COMPILED_START = 60.0
ROUND_TRIP = 2e-4
CAUTION = 2  # a route with other bits must promise to be this much quicker
BLOCK_BYTES_PER_WEIGHT = 17.5  # of shared memory, with the optimizer's moments off chip
ON_CHIP_WEIGHTS = 12_000
SHARED_WORK = 10**7  # of an update, for each core that can help with it
ONE_WARP_WORK = 20_000


class Work(NamedTuple):
    runs: int
    updates: float  # of each run
    weights: int
    batch: int
    products: int = 0  # multiply-adds for one observation, where a convolution makes that more than `weights`
    rounds: int = 0  # of steps on the host, for each of which a GPU must be waited for

    @property
    def per_update(self) -> int:
        """Multiply-adds: two passes forward, two back, and the optimizer."""
        return max(self.products, self.weights) * 4 * self.batch + 30 * self.weights


def on_cpu(work: Work) -> float:
    cores = torch.get_num_threads()
    rounds = -(-work.runs // cores) / max(1, min(cores // work.runs, work.per_update / SHARED_WORK)) ** 0.7
    return rounds * on_one_core(work)


def on_one_core(work: Work) -> float:
    """Of one run."""
    return work.updates * (2e-7 + work.per_update / 7e10)


def on_gpu(work: Work, card: Card) -> float:
    multiprocessors = card.multiprocessors
    two_fit = 2 * BLOCK_BYTES_PER_WEIGHT * work.weights <= card.shared_bytes
    side_by_side = 16 if work.per_update < ONE_WARP_WORK else 1.6 if two_fit else 1
    rate = 4.4e10 if work.weights <= ON_CHIP_WEIGHTS else 3e10
    waves = max(1, work.runs / multiprocessors / side_by_side)
    return GPU_START + ROUND_TRIP * work.rounds + waves * work.updates * (5e-6 + work.per_update / rate)


def in_lockstep(work: Work, card: Card) -> float:
    """The compiled route spreads even one run over the whole GPU, but streams the state through memory."""
    each = work.per_update / 1e11 + work.weights / 7e7
    return (
        COMPILED_START
        + ROUND_TRIP * work.rounds
        + work.updates * (3e-4 + work.runs * each / card.multiprocessors)
    )
