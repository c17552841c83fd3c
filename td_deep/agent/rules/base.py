"""What a rule is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from td_deep.agent.networks.base import Network
from td_deep.agent.optimizers.base import Optimizer
from td_deep.agent.policies.exploration import epsilon_greedy
from td_deep.agent.rules.learner import Learner
from td_deep.core.errors import InputError
from td_deep.core.records import Batch
from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import Weights, flatten


class Update(NamedTuple):
    direction: Weights  # SGD adds step size times this to the weights
    td_error: Tensor  # [batch], for logs and priorities
    state: Any = ()
    metrics: Mapping[str, Tensor] = {}  # the mean of each is logged under its name


class LinearForm(NamedTuple):
    """A prediction rule's place in linear theory: its family, and its λ-return, cut at n steps."""

    family: str = "td"
    n: int | None = 1
    lam: float = 1.0
    secondary_ratio: float = 1.0
    regularization: float = 0.0


@dataclass(frozen=True)
class Setup:
    """What a rule is asked to work with."""

    finite: bool
    linear: bool  # a table, or linear features
    binary_features: bool
    linear_head: bool
    expected: bool
    replayed: bool
    one_at_a_time: bool  # each update is on the one step that follows the last
    drawn_states: bool  # by state weights, so that they form no trajectory
    off_policy: bool  # another policy acts than the one that is learned
    action_probabilities: bool  # are known; a dataset may lack them
    target_network: bool
    plain_sgd: bool  # one constant step size, and nothing else
    rollouts: bool = False
    features: bool = False  # the network has learned features, and gives them

    @staticmethod
    def require(holds: bool, reason: str) -> None:
        if not holds:
            raise InputError(reason)


class Scope(NamedTuple):
    """What is known of a problem before a rule meets it."""

    actions: int  # how many there are, or the size of a continuous one
    largest_value: float | None  # that the rewards allow, where they are known
    horizon: float = 1.0  # how many rewards a value adds up: 1 / (1 − γ), or an episode's length


@dataclass(frozen=True)
class Extra:
    """A network that a rule trains beside its values. It reads observations, and has a target copy."""

    outputs: int
    network: Network | None = None  # None: one like the run's
    optimizer: Optimizer | None = None  # None: one like the run's, without ridge and weight decay
    width: int | None = None  # in place of that network's own


@dataclass(frozen=True)
class Rule(ABC):
    """A frozen dataclass of settings. Whatever changes goes in and out as `state`, a tree of tensors."""

    control: ClassVar[bool] = False  # learns its own policy, not the values of the problem's
    continuous: ClassVar[bool] = False  # its actions are vectors on [-1, 1], which the network reads

    @abstractmethod
    def update(self, learner: Learner, batch: Batch, state: Any) -> Update: ...

    def init(self, learner: Learner) -> Any:
        return ()

    def span(self) -> int:
        """How many consecutive steps an update reads."""
        return 1

    def check(self, setup: Setup) -> None:  # noqa: B027
        """Refuse, with `setup.require`, what the rule is not defined for."""

    def check_all(self, setup: Setup) -> None:
        """`check`, and whatever a base class needs, which its subclasses then need not repeat."""
        self.check(setup)

    def linear_form(self) -> LinearForm | None:
        return None

    def marks_first_visits(self) -> bool:
        return False

    def for_problem(self, scope: Scope) -> "Rule":
        """The same rule, with settings that depend on the problem filled in."""
        return self

    def average_reward_horizon(self) -> float | None:
        """For a rule of average reward, the most steps that the problem takes to forget where it began.

        Such a rule gets γ = 1, and the bound on its values is this many rewards.
        """
        return None

    def largest_bonus(self, scope: Scope) -> float:
        """The most that entropy, or any other term beside the reward, can add to the size of a value."""
        return 0.0

    def value_scale(self, learner: Learner, state: Any) -> Tensor | float | None:
        """For a rule that divides its rewards by something: that divisor, or 0 while it is not known.

        Values and TD errors are multiplied by it wherever they are judged or shown.
        """
        return None

    def value_range(self) -> tuple[float, float] | None:
        """The lowest and the highest value, for a head that can give no others."""
        return None

    def network_copies(self) -> int:
        """An ensemble of so many networks shares the outputs evenly, the first copy's coming first."""
        return 1

    def outputs(self, actions: int) -> int:
        return self.network_copies() * (actions if self.control and not self.continuous else 1)

    def values(self, outputs: Tensor) -> Tensor:
        """From outputs to values: one for each action, or just one. Acting and verdicts go by these."""
        return outputs

    def policy(self, outputs: Tensor, epsilon: Tensor | float) -> Tensor:
        """A control rule's action probabilities."""
        return epsilon_greedy(self.values(outputs), epsilon)

    def choose_action(self, learner: Learner, observation: Tensor, explore: bool) -> Tensor:
        """Probabilities [..., actions]; or, for a continuous rule, the action itself, [..., size]."""
        return self.policy(learner.online(observation), learner.epsilon if explore else 0.0)

    def prepare_rollout(self, learner: Learner, rollout: Batch) -> Any:
        """Tensors [envs, length, ...], computed once for a rollout. They come back as `batch.prepared`."""
        return ()

    def extra_networks(self, actions: int) -> Mapping[str, Extra]:
        """By name. Each is then `learner.extras[name]`."""
        return {}

    def update_extras(self, learner: Learner, batch: Batch, state: Any) -> Mapping[str, Weights]:
        """A direction for each extra network. The batch is the last update's, and the values have moved."""
        return {}

    def extras_period(self) -> int:
        """The extra networks are updated once in so many updates."""
        return 1

    def limit_epsilon(self, epsilon: float) -> float:
        """The exploration that the values it converges to allow for: 0 if they are the optimal ones."""
        return 0.0


def checked_update(rule: Rule, learner: Learner, batch: Batch, state: Any) -> Update:
    update = rule.update(learner, batch, state)
    if not isinstance(update, Update):
        raise InputError(
            f"rule: update returns a {type(update).__name__}, not Update(direction, td_error, state)"
        )
    if not isinstance(update.metrics, Mapping):
        raise InputError("rule: the update's metrics must be a dict from names to tensors")
    metrics = as_state("rule: the update's metrics", dict(update.metrics), batch.reward)
    if odd := [name for name, value in metrics.items() if not isinstance(value, Tensor)]:
        raise InputError(f"rule: the update's metric {odd[0]} must be a tensor or a number")
    return Update(
        conform("rule: the update's direction", update.direction, learner.weights),
        conform("rule: the update's td_error", update.td_error, batch.reward[:, 0]),
        conform("rule: the update's state", update.state, state),
        metrics,
    )


def checked_directions(rule: Rule, learner: Learner, batch: Batch, state: Any) -> dict[str, Weights]:
    due = {name: extra.weights for name, extra in learner.extras.items()}
    return conform("rule: the result of update_extras", rule.update_extras(learner, batch, state), due)


def checked_preparation(rule: Rule, learner: Learner, rollout: Batch) -> Any:
    prepared = as_state("rule: what it prepares", rule.prepare_rollout(learner, rollout), rollout.reward)
    if any(part.shape[:2] != rollout.reward.shape for part in flatten(prepared).values()):
        raise InputError("rule: each tensor from prepare_rollout must have the shape [envs, length, ...]")
    return prepared


def trusted_form(rule: Rule) -> LinearForm | None:
    """A user's subclass may change the update, so it does not inherit its parent's theory."""
    vouched = type(rule).__module__.startswith("td_deep.") or "linear_form" in vars(type(rule))
    return rule.linear_form() if vouched else None
