"""Rules that move a value toward a return, and take no gradient through the return."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le
from torch import Tensor

from td_deep.agent.rules.base import Update
from td_deep.agent.rules.learner import Learner
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.returns import n_step_return
from td_deep.core.records import Batch
from td_deep.core.settings import PerRun, Positive
from td_deep.core.shapes import conform

Length = Annotated[int, Ge(1), Le(100_000)]


@dataclass(frozen=True)
class SemiGradient(Penalized):
    """direction = ρ (G − v) ∇v (Sutton and Barto, §9.3)."""

    n: PerRun[Length] = 1
    huber: PerRun[Positive] | None = None  # errors beyond this count as this

    @abstractmethod
    def target(self, learner: Learner, batch: Batch) -> Tensor: ...

    def span(self) -> int:
        return self.n

    def capped(self, error: Tensor) -> Tensor:
        return error if self.huber is None else error.clamp(-self.huber, self.huber)

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        value, gradient = learner.predict(step.observation, step.action)
        error = conform("rule: the target", self.target(learner, batch), value) - value
        return Update(gradient(step.weight * step.ratio * self.capped(error)), error)


@dataclass(frozen=True)
class NStep(SemiGradient):
    @abstractmethod
    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        """The value of the step's successor."""

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        return n_step_return(batch, self.n, lambda last: self.bootstrap(learner, last))
