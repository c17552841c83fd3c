"""A learning method, in the terms that theory needs."""

from dataclasses import dataclass
from typing import Literal

Family = Literal["td", "emphatic", "residual", "gtd2", "tdc", "tdrc"]


@dataclass(frozen=True, kw_only=True)
class Method:
    """One expected update is w += lr · Σ d(s) E[direction | s], with d from `update_weights`."""

    family: Family = "td"
    gamma: float
    n: int | None = 1  # the return is the λ-return cut at n steps; None never cuts it
    lam: float = 1.0
    lr: float = 0.1
    secondary_ratio: float = 1.0  # gradient-TD's second vector h has step size lr · secondary_ratio
    regularization: float = 0.0  # TDRC's, on h
    ridge: float = 0.0  # the direction gets −ridge · w
    period: int = 1  # every `period` updates, the target moves by `tau` toward the new weights
    tau: float = 1.0
    tabular: bool = False
    off_policy: bool = False
    ratios: bool = True  # False learns from the behavior policy's transitions, uncorrected
    vanishing: bool = False  # step sizes shrink to zero

    @property
    def has_secondary(self) -> bool:
        return self.family in ("gtd2", "tdc", "tdrc")

    @property
    def has_target(self) -> bool:
        return self.period > 1 or self.tau < 1
