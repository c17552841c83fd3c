"""What a normalizer is."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from td_deep.agent.component import Component


class Experience(NamedTuple):
    """The latest step of each of a run's environments."""

    inputs: Tensor  # [envs, *inputs]: the observation that is acted on next, as the network would get it
    reward: Tensor  # [envs]
    ends: Tensor  # [envs]: whether the episode is over
    gamma: Tensor


@dataclass(frozen=True)
class Normalizer(Component):
    """Replay keeps raw steps, which are normalized by the latest state whenever they are used."""

    observations: bool = False  # whether `normalized` is used
    rewards: bool = False  # whether `reward_scale` is used

    @property
    def is_active(self) -> bool:
        return self.observations or self.rewards

    def init(self, example: Experience) -> Any:
        """The first state. Only the example's shapes mean anything."""
        return ()

    def update(self, state: Any, step: Experience) -> Any:
        """The state after a step of the environments."""
        return state

    def normalized(self, state: Any, inputs: Tensor) -> Tensor:
        """Of the same shape as `inputs`, which is [batch, *inputs]."""
        return inputs

    def reward_scale(self, state: Any) -> Tensor | float:
        """What rewards are divided by, or 0 while that is not known. Values are shown multiplied by it."""
        return 1.0
