"""The usual bugs in a loop's TD targets. Each is named only on evidence that a correct loop cannot give."""

import math
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.tools.watcher.batches import Steps, on_host
from td_deep.tools.watcher.values import Reading, columns_of

FEWEST_ENDINGS, LATEST_ENDINGS = 8, 32
NEAR, MOST = 0.5, 0.8  # a bootstrap within this share of the next value, at this share of endings


def one_for_each_step(key: str, given: Any, steps: Steps, columns: int) -> Array | None:
    """Of a row for all actions, that of the one taken. None if every step's met every other's."""
    values, count = on_host(given), len(steps)
    if values.size == count:
        return values.ravel()
    if values.shape == (count, columns):
        return values[np.arange(count), columns_of(steps, columns)]
    if [size for size in values.shape if size > 1] in ([count] * 2, [count] * 3):
        return None
    raise InputError(f"{key}: has the shape {list(values.shape)}, for {count:,} rewards")


def broadcast(target: Any, prediction: Any, is_square: bool) -> str | None:
    shape = list(np.shape(target))
    if is_square:
        return (
            f"The target has the shape {shape}, so each step's reward meets every step's next value. "
            "Give the reward, the mask and the next value one shape."
        )
    if prediction is not None:
        other = list(np.shape(prediction))
        both = list(np.broadcast_shapes(tuple(shape), tuple(other)))
        if math.prod(both) > max(math.prod(shape), math.prod(other)):
            return (
                f"The target's shape {shape} and the prediction's {other} broadcast to {both}, so each "
                "prediction is pulled toward the mean of all targets. Give them one shape."
            )
    return None


def kept_gradient(target: Any, weights: Collection[Tensor]) -> str | None:
    """A gradient that reaches only a target network is wasted work, and no bug."""
    if isinstance(target, Tensor) and not set(map(id, weights)).isdisjoint(map(id, _leaves(target))):
        return (
            "The target's gradient reaches the network's weights, so the loss also pulls the next value "
            "toward the prediction. Compute it under torch.no_grad(), unless you want residual gradients."
        )
    return None


def _leaves(tensor: Tensor) -> Iterator[Tensor]:
    """The graph's shape outlives a backward pass."""
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def rounding(given: Any, target: Array, steps: Steps) -> Array:
    """How far target − reward may be off, at the precision of the loop's numbers."""
    is_float = isinstance(given, Tensor) and given.is_floating_point()
    eps = max(torch.finfo(given.dtype).eps if is_float else 0, torch.finfo(torch.float32).eps)
    return 2 * eps * (abs(target) + abs(steps.reward))


class Endings:
    """Where an episode ended, the target should be the reward alone."""

    def __init__(self, discount: float) -> None:
        self.discount, self.count = discount, 0
        self._latest: deque[tuple[float, float, bool]] = deque(maxlen=LATEST_ENDINGS)

    def check(self, steps: Steps, bootstrap: Array, error: Array, reading: Reading) -> str | None:
        ended = steps.terminated
        added, expected = bootstrap[ended], self.discount * reading.following[ended].max(1)
        is_through = (abs(added) > 4 * error[ended]) & (abs(added - expected) < NEAR * abs(expected))
        self._latest.extend(zip(steps.reward[ended], added, is_through, strict=True))
        self.count += len(added)
        if not is_through.any() or len(self._latest) < FEWEST_ENDINGS:
            return None
        rewards, additions, hits = np.transpose(self._latest)
        if hits.mean() < MOST or _follows_from(rewards, additions):
            return None
        return (
            f"At {hits.sum():.0f} of the last {len(hits)} endings, the target was the reward plus about the "
            "next value. Multiply that value by 1 - terminated."
        )


def _follows_from(rewards: Array, additions: Array) -> bool:
    """As where a loop scales, shifts or clips its rewards after it has passed them on."""
    if len(set(additions)) <= len(set(rewards)) < len(rewards):
        return True
    inputs = np.column_stack([np.ones_like(rewards), rewards])
    left = additions - inputs @ np.linalg.lstsq(inputs, additions)[0]
    return bool(abs(left).max() <= 1e-4 * abs(additions).max())
