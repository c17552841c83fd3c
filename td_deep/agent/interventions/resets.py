"""Move the weights toward fresh ones, all the way or part of it. Replay is kept."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge, Le

from td_deep.agent.interventions.base import Change, Intervention, NetworkView
from td_deep.agent.networks.layers import Layer
from td_deep.core.errors import InputError
from td_deep.core.settings import Fraction, PerRun
from td_deep.core.trees import Weights, tree_map


@dataclass(frozen=True)
class Reset(Intervention):
    """The networks and their optimizers start over, or only their last `layers` (Nikishin et al. 2022)."""

    layers: Annotated[int, Ge(1), Le(1000)] | None = None

    def check(self, layers: tuple[Layer, ...]) -> None:
        if (self.layers or 0) > len(layers):
            raise InputError(
                f"intervention.layers: the network has only {len(layers)}; null resets all of it"
            )

    def apply(self, weights: Weights, state: Any, network: NetworkView) -> Change:
        if self.layers is None:
            return Change(network.fresh, restarts=True)
        fresh = {
            name: network.fresh[name] for layer in network.layers[-self.layers :] for name in layer.weights
        }
        return Change(weights | fresh, forgotten=dict.fromkeys(fresh, True))


@dataclass(frozen=True)
class ShrinkAndPerturb(Intervention):
    """w ← keep · w + (1 − keep) · fresh (Ash and Adams 2020). The optimizer starts over, as in SR-SPR."""

    keep: PerRun[Fraction] = 0.8

    def apply(self, weights: Weights, state: Any, network: NetworkView) -> Change:
        mixed = tree_map(lambda w, fresh: self.keep * w + (1 - self.keep) * fresh, weights, network.fresh)
        return Change(mixed, restarts=True)
