"""Everything that a component of your own needs, in one import. See docs/extending.md."""

from td_deep.core.actions import Box
from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition
from td_deep.core.recursion import discounted_sum
from td_deep.core.settings import Count, Fraction, Natural, NonNegative, PerRun, Positive
from td_deep.core.trees import Weights, dot, norm, select, tree_map, zeros_like
from td_deep.experience.base import Draw, Source
from td_deep.experience.choices import Needs, Replay, UniformReplay
from td_deep.experience.streams import Uniform
from td_deep.networks.base import Network, Sizes
from td_deep.networks.function import Head
from td_deep.networks.scalar import Scalar
from td_deep.optimizers.base import Chain, Optimizer
from td_deep.optimizers.methods import SGD, Adam, RMSProp
from td_deep.optimizers.parts import Clip, Momentum, Part, Shrink
from td_deep.optimizers.schedules import Schedule
from td_deep.optimizers.targets import Target
from td_deep.policies.exploration import epsilon_greedy
from td_deep.problems.base import Environment, FiniteProblem
from td_deep.rules.base import Extra, LinearForm, Rule, Scope, Setup, Update
from td_deep.rules.learner import Learner, take
from td_deep.rules.penalized import Penalized
from td_deep.rules.returns import (
    backup,
    every_lambda_return,
    following,
    lambda_return,
    last_step,
    n_step_return,
)
from td_deep.rules.semi_gradient import NStep, SemiGradient
from td_deep.rules.traces import Traces

__all__ = [
    "SGD",
    "Adam",
    "Batch",
    "Box",
    "Chain",
    "Clip",
    "Count",
    "Draw",
    "Environment",
    "Extra",
    "FiniteModel",
    "FiniteProblem",
    "Fraction",
    "Head",
    "InputError",
    "Learner",
    "LinearForm",
    "Momentum",
    "NStep",
    "Natural",
    "Needs",
    "Network",
    "NonNegative",
    "Optimizer",
    "Part",
    "Penalized",
    "PerRun",
    "Positive",
    "RMSProp",
    "Random",
    "Replay",
    "Rule",
    "Scalar",
    "Schedule",
    "Scope",
    "SemiGradient",
    "Setup",
    "Shrink",
    "Sizes",
    "Source",
    "Target",
    "Traces",
    "Transition",
    "Uniform",
    "UniformReplay",
    "Update",
    "Weights",
    "backup",
    "discounted_sum",
    "dot",
    "epsilon_greedy",
    "every_lambda_return",
    "following",
    "lambda_return",
    "last_step",
    "n_step_return",
    "norm",
    "select",
    "take",
    "tree_map",
    "zeros_like",
]
