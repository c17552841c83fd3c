"""The small problems that a search tries: drawn from genes, or known from the literature."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.problems import counterexamples
from td_deep.problems.base import FiniteProblem
from td_deep.tools.falsify.limits import Limits

USUAL_RATIO = 10.0  # the most that a drawn problem's importance ratios reach, unless the user says
REWARDED = 0.3  # the share of drawn problems that have rewards
SHORT = 0.3  # the length of features beside which a penalty or a bias looms large
USUAL_LENGTH = 3.2  # up to here, as in the known counterexamples, features are tried at the step size as set
MOST_SKEW = 5  # the natural logarithm of the largest ratio between two states' weights
TRACE = 1e-300  # a chance that never comes up, but keeps a table's shape


def step_divisor(length: float) -> float:
    """About the squared length of long features, which is how much further a step of SGD moves a value."""
    return 1.0 if length <= USUAL_LENGTH else 10.0 ** round(2 * math.log10(length))


@dataclass(frozen=True, eq=False)
class Small:
    """S states, none of them terminal, with equal chances to start in. Successor S is the ending."""

    transitions: Array  # [S, A, S + 1]
    rewards: Array  # [S, A]
    features: Array  # [S, D]
    initial_weights: Array  # [D]
    target_policy: Array  # [S, A]
    behavior_policy: Array | None = None  # [S, A]
    state_weights: Array | None = None  # [S]

    @property
    def size(self) -> tuple[int, int, int]:
        """States, actions and features."""
        return len(self.features), self.rewards.shape[1], self.features.shape[1]

    @property
    def ends(self) -> bool:
        return bool(self.transitions[..., -1].any())

    @property
    def length(self) -> float:
        """Of the longest state's features."""
        return float(np.linalg.norm(self.features, axis=1).max())

    @property
    def leverage(self) -> float:
        """Its square is the most that a step of SGD in one state can move a value, per unit of error."""
        updated = self.features if self.state_weights is None else self.features[self.state_weights > 0]
        return math.sqrt(self.length * np.linalg.norm(updated, axis=1).max())

    @property
    def tables(self) -> dict[str, Array]:
        return {name: table for name, table in vars(self).items() if table is not None}

    def level(self, gamma: float, least_ending: float) -> float:
        """No value that the initial weights or the rewards explain is larger."""
        horizon = 1 / max(1 - gamma * (1 - least_ending), 1e-3)
        initial = self.length * np.linalg.norm(self.initial_weights)
        return float(max(initial, horizon * np.abs(self.rewards).max(), 1e-30))

    def model(self, terminal: bool | None = None) -> FiniteModel:
        """With a terminal state if it is asked for, or else if it is needed."""
        states = self.size[0]
        terminal = self.ends if terminal is None else terminal

        def rows(table: Array | None, filler: float = 0.0) -> Any:
            if table is None or not terminal:
                return table
            return np.concatenate([table, np.full_like(table[:1], filler)])

        return FiniteModel.build(
            rows(self.transitions[..., : states + terminal]),
            rows(self.rewards),
            terminal=[states] * terminal,
            features=rows(self.features),
            target_policy=rows(self.target_policy, 1 / self.size[1]),
            behavior_policy=rows(self.behavior_policy, 1 / self.size[1]),
            state_weights=rows(self.state_weights),
            initial_weights=self.initial_weights,
            initial_values=rows(self.features @ self.initial_weights),
        )

    def padded(self, size: tuple[int, int, int], terminal: bool) -> FiniteModel:
        """The same problem in a larger frame, so that problems of many sizes can share a batch.

        Further states copy the first and are never visited, and further features are zero.
        """
        (states, _, features), extra = self.size, size[0] - self.size[0]
        copies = np.r_[:states, [0] * extra].astype(int)
        tables = {name: table[copies] for name, table in self.tables.items() if name != "initial_weights"}
        tables["transitions"] = np.insert(tables["transitions"], [states] * extra, 0, axis=-1) + TRACE
        more = np.zeros(size[2] - features)
        tables["features"] = np.hstack([tables["features"], np.tile(more, (size[0], 1))])
        visited = np.arange(size[0] + terminal) < states
        if self.state_weights is not None:
            tables["state_weights"] = tables["state_weights"] * visited[: size[0]]
        model = Small(**tables, initial_weights=np.append(self.initial_weights, more)).model(terminal)
        return replace(model, start=visited / states)

    @classmethod
    def of(cls, model: FiniteModel) -> Self:
        live = ~model.terminal
        moves = model.transitions[live]
        return cls(
            transitions=np.dstack([moves[..., live], moves[..., ~live].sum(-1)]),
            rewards=(model.transitions * model.rewards).sum(-1)[live],
            features=model.features[live],
            initial_weights=model.initial_weights
            if model.initial_weights.any()
            else np.ones(model.features.shape[1]),
            target_policy=model.target_policy[live],
            behavior_policy=None if model.behavior_policy is None else model.behavior_policy[live],
            state_weights=None if model.state_weights is None else model.state_weights[live],
        )


@dataclass(frozen=True)
class Placeholder(FiniteProblem):
    """Stands in a config for the problems of a search. Every move is possible in it, and it pays 1."""

    states: int
    actions: int
    features: int
    sampling: str
    terminal: bool

    def model(self) -> FiniteModel:
        states, actions = self.states, self.actions
        policy = np.full((states, actions), 1 / actions)
        moves = np.append(np.ones(states), self.terminal)
        return Small(
            np.tile(moves / moves.sum(), (states, actions, 1)),
            np.ones((states, actions)),
            np.full((states, self.features), 0.5),
            np.ones(self.features),
            policy,
            policy if self.sampling == "policy" else None,
            np.ones(states) if self.sampling == "weights" else None,
        ).model()


@dataclass(frozen=True)
class Family:
    """Problems that are sampled alike: by the target policy, a behavior policy, or weights on the states."""

    sampling: Literal["on_policy", "policy", "weights"]
    actions: int
    limits: Limits
    control: bool
    least_ending: float  # the chance of an ending at each step, for a rule that waits for one
    scale: float  # of initial weights, and of rewards per unit of the features' length
    slows_down: bool = False  # the step size is divided, where features are long
    reads_features: bool = True

    @cached_property
    def lengths(self) -> tuple[float, ...]:
        """What a drawn problem's `length` is chosen from. A penalty that tames some does not tame all."""
        most = self.limits.feature_length if self.reads_features and not self.limits.unit_features else None
        if most is None:
            return (1.0,)
        longer = [min(10.0**power, most) for power in range(1, math.ceil(math.log10(most)) + 1)]
        return (SHORT, *[1.0] * (1 + len(longer)), *longer)

    def step_size(self, problem: Small, lr: float) -> float:
        return lr / step_divisor(problem.leverage) if self.slows_down else lr

    @property
    def name(self) -> str:
        return {
            "on_policy": "on-policy",
            "policy": "with a behavior policy",
            "weights": "with state weights",
        }[self.sampling]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        states, actions, features = self.limits.states, self.actions, self.limits.features
        return {
            "style": (7,),
            "transitions": (states, actions, states),
            "endings": (states, actions),
            "rewards": (states, actions),
            "features": (states, features),
            "initial_weights": (features,),
            "target": (states, actions),
            "behavior": (states, actions),
        }

    @cached_property
    def genes(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def decode(self, genes: Array, states: int | None = None, features: int | None = None) -> Small:
        """From numbers in [0, 1]. `states` and `features` are the most that it may have."""
        cuts = itertools.accumulate(map(math.prod, self.shapes.values()), initial=0)
        parts = {
            name: genes[start : start + math.prod(shape)].reshape(shape)
            for (name, shape), start in zip(self.shapes.items(), cuts, strict=False)
        }
        size, width, sharp, ending, paid, signed, long = np.minimum(parts["style"], 1 - 1e-9)
        length = self.lengths[int(long * len(self.lengths))]
        count = 1 + int(size**0.5 * (states or self.limits.states))
        width = 1 + int(width * (features or self.limits.features))
        moves = _softmax(parts["transitions"][:count, :, :count], 2 + 30 * sharp**2)
        stops = np.maximum(parts["endings"][:count] - 0.6, 0) * (ending > 0.6) * self.limits.endings
        stops = np.maximum(stops, self.least_ending)[..., None]
        inputs = parts["features"][:count, :width]
        inputs = (2 * inputs - 1 if signed > 0.5 else inputs) + 1e-9
        weights = 2 * parts["initial_weights"][:width] - 1 + 1e-9
        target = _softmax(parts["target"][:count], 0 if self.control else 12)
        behavior = _softmax(parts["behavior"][:count], 6)
        return Small(
            transitions=np.concatenate([moves * (1 - stops), stops], axis=-1),
            rewards=self.scale * length * (2 * parts["rewards"][:count] - 1) * (paid < REWARDED),
            features=self.normalized(length * inputs / np.linalg.norm(inputs, axis=1).max()),
            initial_weights=self.scale * weights / np.linalg.norm(weights),
            target_policy=target,
            behavior_policy=self._capped(behavior, target) if self.sampling == "policy" else None,
            state_weights=_softmax(parts["behavior"][:count, 0], MOST_SKEW)
            if self.sampling == "weights"
            else None,
        )

    def normalized(self, features: Array) -> Array:
        lengths = np.linalg.norm(features, axis=1, keepdims=True)
        return features / np.where(lengths > 0, lengths, 1) if self.limits.unit_features else features

    def admits(self, problem: Small) -> bool:
        """Whether a problem is sound, of this family, and within what the user holds fixed."""
        behavior, cap = problem.behavior_policy, self.limits.max_ratio or 1e9
        sampling = (
            "policy" if behavior is not None else "on_policy" if problem.state_weights is None else "weights"
        )
        # A control rule may come to prefer any action.
        wanted = np.ones_like(problem.target_policy) if self.control else problem.target_policy
        return bool(
            (sampling, problem.size[1]) == (self.sampling, self.actions)
            and all(np.isfinite(table).all() for table in problem.tables.values())
            and (behavior is None or (wanted <= cap * behavior + 1e-12).all())
            and (problem.transitions[..., -1] >= self.least_ending - 1e-12).all()
            and (self.limits.endings or not problem.ends)
            and 0 < problem.length <= self.limits.feature_length * (1 + 1e-9)
            and (not self.limits.unit_features or np.allclose(np.linalg.norm(problem.features, axis=1), 1))
        )

    def known(self) -> dict[str, Small]:
        """The known counterexamples that it admits."""
        classics = {
            "w to 2w": counterexamples.WTo2W(),
            "Tsitsiklis and Van Roy's": counterexamples.TsitsiklisVanRoy(),
            "Kolter's": counterexamples.Kolter(),
            "Baird's": counterexamples.Baird(),
            "the spiral": counterexamples.Spiral(),
        }
        found = {name: Small.of(classic.model()) for name, classic in classics.items()}
        if self.reads_features:  # which outgrows a penalty, or a second vector, that holds w to 2w
            found["w to 20w"] = replace(found["w to 2w"], features=np.array([[1.0], [20.0]]))
        found = {
            name: replace(
                each, initial_weights=self.scale * each.initial_weights, rewards=self.scale * each.rewards
            )
            for name, each in found.items()
        }
        return {name: problem for name, problem in found.items() if self.admits(problem)}

    def _capped(self, behavior: Array, target: Array) -> Array:
        cap = self.limits.max_ratio or USUAL_RATIO
        floor = np.full_like(target, 1 / cap) if self.control else target / cap
        return floor + (1 - floor.sum(-1, keepdims=True)) * behavior


def _softmax(genes: Array, sharpness: float) -> Array:
    powers = np.exp(sharpness * genes)
    return powers / powers.sum(-1, keepdims=True)
