"""All that is measured of one watched run. `watcher.py` says when to look, and keeps errors from the loop."""

import math
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.metrics.catalog import IN_EVERY_ROW
from td_deep.metrics.monitor import RECENT_EPISODES
from td_deep.results.records import Series
from td_deep.tools.watcher.batches import Given, Steps, on_host, steps_of
from td_deep.tools.watcher.checks import Checks
from td_deep.tools.watcher.curves import Curves
from td_deep.tools.watcher.isolation import Isolation
from td_deep.tools.watcher.rewards import Rewards
from td_deep.tools.watcher.settings import Discounting
from td_deep.tools.watcher.snapshots import snapshot
from td_deep.tools.watcher.tracker import Tracker, trust_in
from td_deep.tools.watcher.values import Reader, Reading

FIRST_SNAPSHOT = 2048  # updates; then at each doubling, near a crossing, and at the end


class WatchedRun:
    def __init__(self, reader: Reader, discounting: Discounting, optimizer: Any, is_online: bool) -> None:
        self.reader, self.discounting, self.optimizer = reader, discounting, optimizer
        self.is_online, self.weights = is_online, list(reader.weights().values())
        if optimizer is not None and not self._groups():
            raise InputError("optimizer: should be the torch.optim optimizer that trains this network")
        self.isolation, self.checks = Isolation(reader.modules()), Checks(reader, discounting.discount)
        self.tracker: Tracker | None = None
        self.curves, self.snapshots = Curves(), dict[int, dict[str, Any]]()
        self.rewards = Rewards()
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.own: dict[str, Any] = {}  # the user's metrics, as last given
        self.latest: dict[str, float] = {}  # the metrics that need the network, as last measured
        self.final: Array | None = None  # values under the last weights
        self.acts_on_values = False

    def _groups(self) -> list[dict[str, Any]]:
        own = set(map(id, self.weights))
        groups = getattr(self.optimizer, "param_groups", [])
        return [group for group in groups if not own.isdisjoint(map(id, group["params"]))]

    @property
    def has_overflowed(self) -> bool:
        return self.tracker is not None and self.tracker.track.peak.item() == math.inf

    def look(self, step: int, earlier: int, given: Given, target: Any, prediction: Any) -> None:
        """`earlier` counts the updates before this one."""
        with self.isolation(self.weights[0].device), np.errstate(all="ignore"):
            steps = steps_of(given, self.weights[0])
            reading = self.reader.read(steps)
            tracker = self.tracker or self._begin(steps, reading)
            tracker.meet(self.rewards.largest())
            before = tracker.peak_ratio
            # The values come first, so that a target that cannot be read does not hide them.
            step_size = max((float(group["lr"]) for group in self._groups()), default=1.0)
            tracker.observe(step, earlier + 1, reading.in_view, step_size)
            self.tracker, peak = tracker, tracker.peak_ratio
            try:
                self._note_error(step, steps, reading, target, prediction, peak <= 1)
            finally:
                self.checks.forget_weights()
                if earlier % self.curves.spacing == 0:
                    self._measure(steps, reading)
                    self.curves.add(earlier, step, self.metrics())
            factor = self.discounting.divergence_factor
            is_crossing = any(before <= level < peak for level in (factor**0.5, factor))
            if is_crossing or (earlier >= FIRST_SNAPSHOT and earlier.bit_count() == 1):
                self.snapshots[step] = snapshot(self.reader, steps, reading, self.discounting.discount)

    def last_look(self, step: int, given: Given) -> None:
        """It is out of step with the others, so it counts toward the outcome and not the track."""
        with self.isolation(self.weights[0].device), np.errstate(all="ignore"):
            steps = steps_of(given, self.weights[0])
            reading = self.reader.read(steps)
            self.final = reading.in_view
            self._measure(steps, reading)
            self.snapshots[step] = snapshot(self.reader, steps, reading, self.discounting.discount)

    def _begin(self, steps: Steps, reading: Reading) -> Tracker:
        """From the weights before the first update, which may itself have thrown the values far."""
        self.acts_on_values = self.reader.is_critic or reading.following.shape[1] > 1
        initial = self.checks.earlier.get("initial")
        first = self.reader.read(steps, initial) if initial else reading
        return Tracker(
            first.in_view, self.discounting, _norm(list(initial.values()) if initial else self.weights)
        )

    def _note_error(
        self, step: int, steps: Steps, reading: Reading, given: Any, prediction: Any, is_in_range: bool
    ) -> None:
        target = None
        if given is not None:
            target = self.checks.check(step, steps, reading, given, prediction, is_in_range)
        if target is None and self.reader.knows_next_value:
            following = (self.reader.read(steps, of_target=True) if self.reader.target else reading).following
            target = steps.reward + self.discounting.discount * np.where(
                steps.terminated, 0, following.max(1)
            )
        if target is not None:
            is_one_each = prediction is not None and math.prod(np.shape(prediction)) == len(steps)
            predicted = on_host(prediction).ravel() if is_one_each else reading.taken
            self.curves.note_error(float(abs(target - predicted).mean()))

    def _measure(self, steps: Steps, reading: Reading) -> None:
        self.latest["weight_norm"] = _norm(self.weights)
        # An actor's loss leaves its own gradient in a critic's weights.
        if not self.reader.is_critic and (grads := [w.grad for w in self.weights if w.grad is not None]):
            self.latest["gradient_norm"] = _norm(grads)
        if self.reader.target is not None:
            lagging = self.reader.read(steps, of_target=True)
            self.latest["target_gap"] = float(abs(reading.in_view - lagging.in_view).max())

    def metrics(self) -> dict[str, float]:
        assert self.tracker is not None
        returns = {"episode_return": sum(self.returns) / len(self.returns)} if self.returns else {}
        own = {name: float(value) for name, value in self.own.items()}
        return self.tracker.sizes(self.final) | self.latest | returns | own

    def standing(self, step: int, updates: int) -> tuple[dict[str, Any], Series]:
        """The measured columns of its row, with its outcome, and its curves."""
        assert self.tracker is not None
        self.tracker.meet(self.rewards.largest())
        metrics = self.metrics()
        trust = trust_in(self.is_online, self.optimizer, self.weights)
        row = self.tracker.judged(step, updates, metrics, trust)
        row |= {name: metrics.get(name, math.nan) for name in (*IN_EVERY_ROW, *self.own) if name != "epsilon"}
        return row, self.curves.series(self.curves.point(step, metrics))


def _norm(tensors: list[Tensor]) -> float:
    dense = [each.to_dense() if each.is_sparse else each for each in tensors]
    return torch.nn.utils.get_total_norm(dense).item()
