"""What a network is to the rest of the package."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from td_deep.core.model import FiniteModel


@dataclass(frozen=True)
class Sizes:
    inputs: tuple[int, ...]  # of one encoded observation
    outputs: int
    model: FiniteModel | None
    states: int | None = None  # where observations are the numbers of states


class Network(ABC):
    """Settings that build a module from [batch, *inputs] to [batch, outputs]."""

    reads_state_index: ClassVar[bool] = False  # takes the state's number, not its features
    deep: ClassVar[bool] = True  # has learned features, which the deep diagnostics look at
    linear: ClassVar[bool] = False  # the outputs are linear in all the weights, as a table's are
    is_table: ClassVar[bool] = False  # its one weight, `table`, has a row for each state
    reads_images: ClassVar[bool] = False  # as [height, width, channels]
    scales_inputs: ClassVar[bool] = False  # itself, so it gets pixels as they are

    @abstractmethod
    def build(self, sizes: Sizes) -> nn.Module: ...
