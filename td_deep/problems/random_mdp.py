"""Seeded random problems, for testing a claim on more than hand-picked examples."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.core.settings import Count
from td_deep.inputs.limits import check_size
from td_deep.problems.base import FiniteProblem

# For RandomState, whose draws NumPy keeps the same from release to release.
Seed = Annotated[int, Ge(0), Le(2**32 - 1)]


@dataclass(frozen=True)
class RandomMDP(FiniteProblem):
    """A continuing problem in which each action leads to `branching` random states.

    Feature vectors differ in length, and the target policy takes the action that leads to the longest,
    which the behavior policy tends to avoid. That is w → 2w in general form, so many seeds are unstable.
    """

    seed: Seed = 0
    states: Count = 8
    actions: Count = 3
    features: Count = 3
    branching: Count = 2
    skew: Annotated[float, Ge(0), Le(20)] | None = None  # if set, state weights are exp(skew · normal)

    def __post_init__(self) -> None:
        check_size("problem=random_mdp", self.states, self.actions, self.features)
        if self.branching > self.states:
            raise InputError(f"problem.branching: {self.branching} is more than problem.states")

    def model(self) -> FiniteModel:
        random = np.random.RandomState(self.seed)
        pairs = (self.states, self.actions)
        chosen = random.uniform(size=(*pairs, self.states)).argsort()[..., : self.branching]
        transitions = np.zeros((*pairs, self.states))
        np.put_along_axis(transitions, chosen, random.dirichlet(np.ones(self.branching), pairs), axis=-1)

        features = random.uniform(size=(self.states, self.features)) * random.lognormal(
            0, 0.5, (self.states, 1)
        )
        lengths = np.linalg.norm(features, axis=1)
        onward = transitions @ lengths
        preference = random.uniform(1, 3, pairs) * np.where(onward == onward.min(1, keepdims=True), 3, 1)
        return FiniteModel.build(
            transitions,
            random.normal(size=pairs),
            features=features / lengths.max(),
            target_policy=np.arange(self.actions) == onward.argmax(1, keepdims=True),
            behavior_policy=preference / preference.sum(1, keepdims=True),
            initial_weights=random.normal(size=self.features),
            state_weights=None if self.skew is None else random.lognormal(0, self.skew, self.states),
        )
