"""What an intervention is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from td_deep.agent.component import Component
from td_deep.agent.networks.layers import Layer
from td_deep.core.random import Random
from td_deep.core.settings import Count, PerRun
from td_deep.core.trees import Weights


class NetworkView(NamedTuple):
    """One of a run's networks, or one member of an ensemble."""

    layers: tuple[Layer, ...]  # linear, convolutional and recurrent, in the order of a forward pass
    fresh: Weights  # drawn anew, as the first weights were
    activity: Mapping[
        str, Tensor
    ]  # each unit's mean |output| on stored steps, for a layer that feeds another
    random: Random


class Change(NamedTuple):
    weights: Weights
    state: Any = ()
    forgotten: Mapping[str, Tensor | bool] = {}  # by weight: where the optimizer's moments start over
    restarts: bool = False  # the whole optimizer and the buffers start over


@dataclass(frozen=True)
class Intervention(Component, ABC):
    """It comes just before an update, so a run that lasts whole periods ends with trained networks."""

    period: PerRun[Count] = 10_000  # updates

    is_active: ClassVar[bool] = True

    def init(self, weights: Weights) -> Any:
        return ()

    def check(self, layers: tuple[Layer, ...]) -> None:
        """Raise InputError if it cannot work on a value network with these layers."""

    @abstractmethod
    def apply(self, weights: Weights, state: Any, network: NetworkView) -> Change:
        """It is applied to the target's weights too, with the same view and state."""


@dataclass(frozen=True)
class NoIntervention(Component):
    is_active: ClassVar[bool] = False
