"""The two kinds of problem."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from td_deep.core.actions import Actions
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random


class FiniteProblem(ABC):
    """Settings that describe a finite model, and so come with exact theory."""

    @abstractmethod
    def model(self) -> FiniteModel: ...


class Environment(ABC):
    """One copy of a simulator, as pure tensor functions. Batching and resets happen elsewhere.

    A state is a tensor or a NamedTuple of tensors. Python may not branch on it: use `torch.where`.
    """

    actions: Actions  # how many there are, or a Box of continuous ones
    max_reward: float  # the largest |reward| of a step, which sets the bound on values
    value_bound: float | None = None  # the largest |value|, where rewards cannot keep up their largest size
    time_limit: int | None = None  # a truncation, which keeps its bootstrap
    frames: int = 1  # above 1, an observation is a stack of the latest so many, which replay stores once each
    steppable = True  # false where only logged data is known
    on_host = False  # it is stepped outside the run, between the choice of an action and its outcome

    @abstractmethod
    def reset(self, random: Random) -> Any:
        """The first state of an episode."""

    @abstractmethod
    def step(self, state: Any, action: Tensor, random: Random) -> tuple[Any, Tensor | float, Tensor]:
        """The next state, the reward, and whether the episode has truly ended."""

    def observe(self, state: Any) -> Tensor:
        """What the learner sees, in the form that replay stores."""
        return state

    def encode(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        """Network inputs for a batch of observations. A single number is one input."""
        return (observations if observations.ndim > 1 else observations[:, None]).to(dtype)

    def is_cut(self, state: Any, age: Tensor) -> Tensor:
        """Whether an episode is truncated on reaching this state, after `age` steps."""
        return torch.zeros_like(age, dtype=torch.bool) if self.time_limit is None else age >= self.time_limit

    def for_learning(self, state: Any, reward: Tensor, terminated: Tensor) -> tuple[Tensor, Tensor] | None:
        """The reward and the ending that are learned from, where those differ from what is scored."""
        return None

    def restart(self, last_state: Any, random: Random) -> Any:
        """The state that follows an episode's last. Evaluation also calls it, on training's present state."""
        return self.reset(random)

    def expert(self, observation: Tensor) -> Tensor | None:
        """A good action, where the task has a simple good policy to generate offline data with."""
        return None

    def surface(self) -> Tensor | None:
        """For two-dimensional tasks, a [rows, columns, ...] grid of observations to draw values on."""
        return None
