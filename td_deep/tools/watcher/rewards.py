"""The largest reward that a loop meets. Every batch counts, since a rare one can raise the bound manyfold."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.tools.watcher.batches import on_host


class Rewards:
    """Kept unread until the next look, since even one small operation costs a fast loop 1% of its time."""

    def __init__(self) -> None:
        self._held: list[Any] = []
        self._addresses: set[int] = set()
        self._is_reused = False  # whether the loop writes each batch over the last

    def add(self, reward: Any) -> None:
        if not isinstance(reward, Tensor):
            self._held.append(np.array(reward, float))
            return
        if not self._is_reused:
            self._is_reused = (address := reward.data_ptr()) in self._addresses
            self._addresses.add(address)
        # A view would keep a whole batch alive, and a gradient its graph.
        is_safe = not (self._is_reused or reward.requires_grad) and reward._base is None
        self._held.append(reward if is_safe else reward.detach().clone())

    def largest(self) -> float:
        """Of the finite ones since the last call, with one read of their device."""
        held, self._held = self._held, []
        self._addresses.clear()
        if not held:
            return 0.0
        try:
            every = on_host(torch.cat(held) if isinstance(held[0], Tensor) else held)
        except (RuntimeError, TypeError, ValueError):  # they differ in kind or in shape
            every = np.concatenate([on_host(each).ravel() for each in held])
        return float(abs(every).max(initial=0, where=np.isfinite(every)))
