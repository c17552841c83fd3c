from dataclasses import dataclass

from td_deep.extend import Change, Intervention


@dataclass(frozen=True)
class Rewind(Intervention):
    """Every `period` updates, the networks go back to the weights that they began with."""

    def init(self, weights):
        return weights

    def apply(self, weights, first, network):
        return Change(first, state=first, restarts=True)
