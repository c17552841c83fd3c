"""One real agent, fed transitions that a test has written down."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from td_deep.core.records import Transition
from td_deep.core.trees import tensorize
from td_deep.extend import FiniteModel, FiniteProblem
from tests.support import blueprint

FEATURES = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 0, 0.0]])
END = 4


@dataclass(frozen=True)
class Small(FiniteProblem):
    """Four states and an ending. Action 0 has the ratio 1.5, and action 1 the ratio 0.5."""

    def model(self):
        random = np.random.RandomState(0)
        return FiniteModel.build(
            random.dirichlet(np.ones(5), (5, 2)),
            random.normal(size=(5, 2, 5)),
            terminal=[END],
            features=FEATURES,
            target_policy=np.tile([0.75, 0.25], (5, 1)),
            behavior_policy=np.full((5, 2), 0.5),
            initial_weights=[1, -2, 0.5],
        )


SMALL = f"problem=baird problem._target_={__name__}.Small dtype=float64 optimizer.lr=0.1"


def numbers(values):
    return torch.tensor(np.asarray(values, float))


def move(state, reward, successor, action=0, ends=False, cut=False, probability=0.5):
    ends = ends or successor == END
    integers = map(torch.tensor, (state, action))
    flags = map(torch.tensor, (ends, cut))
    return Transition(
        *integers, numbers(reward), torch.tensor(successor), *flags, numbers(probability), torch.tensor(True)
    )


class Learning:
    """`settings` replace the rule's; gamma, the weights and the target's are given as plain numbers."""

    def __init__(self, overrides, weights=None, target=None, gamma=0.9, **settings):
        if "problem=" not in overrides:
            defaults = ("network=tabular", "data=on_policy")
            overrides = " ".join(
                [SMALL, *(d for d in defaults if d.partition("=")[0] + "=" not in overrides), overrides]
            )
        made = blueprint(overrides)
        rule = tensorize(replace(made.settings.rule, **settings), torch.float64)
        self.agent = replace(made.run.agent, gamma=numbers(gamma), rule=rule)
        if "n" in settings:
            ring = replace(self.agent.source.ring, span=rule.span())
            self.agent = replace(self.agent, source=replace(self.agent.source, ring=ring))
        initial, buffers = made.weights(0)

        def like_initial(values):
            return {name: numbers(values).reshape(weight.shape) for name, weight in initial.items()}

        self.state = self.agent.init(
            torch.tensor(0), initial if weights is None else like_initial(weights), buffers
        )
        if target is not None:
            self.state = self.state._replace(target_weights=like_initial(target))
        self.errors = []

    @property
    def weights(self):
        [weight] = self.state.weights.values()
        return weight.numpy().squeeze()

    def store(self, *transitions):
        for transition in transitions:
            self.state = self.state._replace(memory=self.agent.source.store(self.state.memory, transition))
        return self

    def is_ready(self):
        return self.agent.source.is_ready(self.state.memory, self.state.step)

    def learn(self):
        self.state, self.info = self.agent.learn(self.state)
        self.errors.extend(self.info.update.td_error.tolist())
        return self

    def online(self, *transitions):
        """At most one update per step, as in training, and then those that are still due."""
        for transition in transitions:
            if self.store(transition).is_ready():
                self.learn()
        while self.is_ready():
            self.learn()
        return self

    def targets(self, *transitions):
        """What each stored step's value would be moved toward, with no weight changed in between."""
        self.store(*transitions)
        source, memory = self.agent.source, self.state.memory
        items = torch.arange(memory.contents.oldest, memory.contents.complete)
        batch = self.agent.presented(
            self.state, source.ring.batch(memory.contents, items, self.agent.gamma, items * 1.0)
        )
        return self.agent.rule.target(self.agent.learner(self.state, 0), batch).tolist()
