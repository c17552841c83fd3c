"""Everything about one run that changes."""

from typing import Any, NamedTuple, Self

from torch import Tensor

from td_deep.agent.actor import Episode
from td_deep.agent.trainable import NetworkState
from td_deep.core.trees import Weights

OWNER = ":"  # "actor:layers.0.weight" is a weight of the extra network `actor`


class AgentState(NamedTuple):
    key: Tensor
    step: Tensor
    updates: Tensor
    weights: Weights  # this and the next four are the value network's NetworkState
    target_weights: Weights
    buffers: Weights
    optimizer: Any
    optimizer_start: Tensor
    schedule: Any
    rule: Any
    episode: Episode
    memory: Any
    extras: dict[str, NetworkState]  # the rule's other networks
    normalizer: Any
    intervention: dict[str, Any]  # by network

    @property
    def value_network(self) -> NetworkState:
        return NetworkState(
            self.weights, self.target_weights, self.buffers, self.optimizer, self.optimizer_start
        )

    @property
    def networks(self) -> dict[str, NetworkState]:
        """By name. The value network's is the empty one."""
        return {"": self.value_network} | self.extras

    def with_networks(self, networks: dict[str, NetworkState]) -> Self:
        return self._replace(**networks[""]._asdict(), extras={name: networks[name] for name in self.extras})

    def component_states(self) -> dict[str, Any]:
        """Those that mean something only as a whole, and that a branch can begin afresh."""
        optimizers = {f"{name}{OWNER}optimizer": each.optimizer for name, each in self.networks.items()}
        statistics = self.normalizer if isinstance(self.normalizer, dict) else {"": self.normalizer}
        others = {name: getattr(self, name) for name in ("schedule", "rule", "intervention")}
        return optimizers | others | {f"normalizer/{name}": part for name, part in statistics.items()}


def joined(by_network: dict[str, Weights]) -> Weights:
    """The tensors of several networks in one dict."""
    return {
        f"{owner}{OWNER * bool(owner)}{name}": tensor
        for owner, tensors in by_network.items()
        for name, tensor in tensors.items()
    }


def owned_by(owner: str, tensors: Weights) -> Weights:
    split = ((*name.rpartition(OWNER), tensor) for name, tensor in tensors.items())
    return {name: tensor for found, _, name, tensor in split if found == owner}


def learned_weights(state: AgentState) -> Weights:
    """Those of all of a run's networks."""
    return joined({name: network.weights for name, network in state.networks.items()})


def parameters(state: AgentState) -> Weights:
    """The weights and buffers of all of a run's networks."""
    return joined({name: network.weights | network.buffers for name, network in state.networks.items()})
