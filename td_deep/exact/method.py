"""A learning method, in the terms that theory needs."""

from dataclasses import dataclass, replace
from typing import Literal, Self

Family = Literal["td", "emphatic", "residual", "gtd2", "tdc", "tdrc", "q_learning"]
# How one sample makes a return: rewards and one bootstrap, a mixture of those, or TD errors on a trace.
View = Literal["n_step", "lambda_return", "traces", "dutch_traces"]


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
    vanishing: bool = False  # the limit as step sizes shrink to zero
    batch: int | None = None  # the samples that an update averages; None is the expected update
    replayed: bool = False  # they are drawn independently, and not taken in the trajectory's order
    view: View = "n_step"
    power: float = 0.0  # after t updates, the step size is lr (1 + t / scale) ** −power
    scale: float = 100.0
    updates: int = 10_000  # in the whole run

    @property
    def sampled(self) -> bool:
        """Whether noise counts, which it does not as steps vanish."""
        return self.batch is not None and not self.vanishing

    @property
    def one_step(self) -> bool:
        """Whether an update reads one transition, and nothing from before it."""
        return self.family != "emphatic" and (self.n == 1 or self.lam == 0)

    def after(self, updates: float) -> Self:
        """With the step size held at what it is after this many updates."""
        lr = self.lr * (1 + updates / self.scale) ** -self.power
        return replace(self, lr=lr, power=0.0, scale=Method.scale, updates=Method.updates)

    def untimed(self) -> Self:
        """What is left to shape the expected direction. Methods that agree in it share cached matrices."""
        return replace(self.after(0), lr=1.0, period=1, tau=1.0, vanishing=False, batch=None, replayed=False)

    @property
    def has_secondary(self) -> bool:
        return self.family in ("gtd2", "tdc", "tdrc")

    @property
    def has_target(self) -> bool:
        return self.period > 1 or self.tau < 1
