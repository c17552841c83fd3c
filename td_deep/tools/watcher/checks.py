"""Put a loop's targets through every check, and keep what is found."""

from typing import Any

import numpy as np

from td_deep.core.model import Array
from td_deep.core.trees import Weights
from td_deep.tools.watcher import targets
from td_deep.tools.watcher.batches import Steps
from td_deep.tools.watcher.discount import Discount, Rows
from td_deep.tools.watcher.findings import Finding
from td_deep.tools.watcher.values import Reader, Reading

GUESSING_LOOKS = 64  # at which weights that may have made the targets are tried
ROUGH_EVERY = 4  # looks, after those


class Checks:
    def __init__(self, reader: Reader, discount: float) -> None:
        self.reader, self.looks = reader, 0
        self.discount, self.endings = Discount(discount), targets.Endings(discount)
        self.findings: dict[str, Finding] = {}
        self.earlier: dict[str, Weights | None] = {"initial": reader.copy_of_weights()}
        # A mean over actions, as in expected Sarsa, is roughly a multiple of their largest value. So is a
        # value under a batch's own statistics, of that under the running ones.
        has_statistics = any(hasattr(module, "running_var") for module in reader.online.modules())
        self.may_be_rough = reader.is_critic and not has_statistics

    @property
    def is_guessing(self) -> bool:
        return self.discount.measured is None and self.looks < GUESSING_LOOKS

    def before_a_look(self) -> None:
        """With no target network, the next update's targets come from the weights as they are now."""
        if self.looks and self.is_guessing:
            self.earlier["latest"] = self.reader.copy_of_weights()

    def check(
        self, step: int, steps: Steps, reading: Reading, given: Any, prediction: Any, is_in_range: bool
    ) -> Array | None:
        """Returns each step's target, unless they were broadcast."""
        target = targets.one_for_each_step("target", given, steps, reading.following.shape[1])
        found = {"broadcast_target": targets.broadcast(given, prediction, target is None)}
        if getattr(given, "requires_grad", False) and "target_keeps_gradient" not in self.findings:
            found["target_keeps_gradient"] = targets.kept_gradient(given, self.reader.weights().values())
        if target is not None and np.isfinite(target).all():
            bootstrap, error = target - steps.reward, targets.rounding(given, target, steps)
            if steps.terminated.any():
                found["bootstrap_through_ending"] = self.endings.check(steps, bootstrap, error, reading)
            # Values that grow exponentially are a multiple of their own past, and so of a lagging target's.
            if self.discount.measured is None and self.reader.knows_next_value and is_in_range:
                self._measure_discount(steps, reading, bootstrap, error)
                found["wrong_discount"] = self.discount.complaint
        for name, message in found.items():
            if message:
                self.findings.setdefault(name, Finding(name, step, message))
        self.looks += 1
        return target

    def forget_weights(self) -> None:
        if not (self.looks and self.is_guessing):
            self.earlier.clear()

    def _measure_discount(self, steps: Steps, reading: Reading, bootstrap: Array, error: Array) -> None:
        reader, going = self.reader, ~steps.terminated
        readings = {}
        is_rough_due = self.may_be_rough and self.looks % ROUGH_EVERY == 0
        if reader.target is not None and (self.is_guessing or is_rough_due):
            readings["target"] = reader.read(steps, of_target=True)
        if self.is_guessing:
            readings["present"] = reading
            readings |= {
                name: reader.read(steps, weights) for name, weights in self.earlier.items() if weights
            }
        rows = {
            name: Rows(bootstrap[going], error[going], r.following[going]) for name, r in readings.items()
        }
        self.discount.measure(rows)
        if self.discount.measured is None and self.may_be_rough and "target" in rows:
            self.discount.measure_roughly(rows["target"])

    def left_open(self) -> list[str]:
        """What the targets were not shown to be free of."""
        if not self.looks:
            return []
        notes = []
        if self.endings.count < targets.FEWEST_ENDINGS:
            notes.append("Too few endings were seen to check the targets there.")
        if self.discount.measured is None:
            lacks = {"target_network": self.reader.target is None, "policy": not self.reader.knows_next_value}
            wanted = " and ".join(name for name, is_missing in lacks.items() if is_missing)
            notes.append("The discount could not be confirmed" + f"; pass {wanted}" * bool(wanted) + ".")
        return notes
