"""Everything that a component of your own needs, in one import. See docs/extending.md."""

from td_deep.agent.interventions.base import Change, Intervention, NetworkView
from td_deep.agent.networks.base import Network, Sizes
from td_deep.agent.networks.call import Head
from td_deep.agent.networks.scalar import Scalar
from td_deep.agent.normalizers.base import Experience, Normalizer
from td_deep.agent.optimizers.base import Chain, Optimizer
from td_deep.agent.optimizers.methods import SGD, Adam, RMSProp
from td_deep.agent.optimizers.parts import Clip, Momentum, Part, Shrink
from td_deep.agent.optimizers.schedules import Schedule
from td_deep.agent.optimizers.targets import Target
from td_deep.agent.policies.exploration import epsilon_greedy
from td_deep.agent.replay.base import Draw, Source
from td_deep.agent.replay.choices import Needs, Replay, UniformReplay
from td_deep.agent.replay.streams import Uniform
from td_deep.agent.rules.base import Extra, LinearForm, Rule, Scope, Setup, Update
from td_deep.agent.rules.control import QLearning
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.prediction import TD
from td_deep.agent.rules.returns import (
    backup,
    every_lambda_return,
    following,
    lambda_return,
    last_step,
    n_step_return,
)
from td_deep.agent.rules.semi_gradient import NStep, SemiGradient
from td_deep.agent.rules.traces import Traces
from td_deep.core.actions import Box
from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition
from td_deep.core.recursion import discounted_sum
from td_deep.core.settings import Count, Fraction, Natural, NonNegative, PerRun, Positive
from td_deep.core.trees import Weights, dot, norm, select, tree_map, zeros_like
from td_deep.problems.base import Environment, FiniteProblem

__all__ = [
    "SGD",
    "TD",
    "Adam",
    "Batch",
    "Box",
    "Chain",
    "Change",
    "Clip",
    "Count",
    "Draw",
    "Environment",
    "Experience",
    "Extra",
    "FiniteModel",
    "FiniteProblem",
    "Fraction",
    "Head",
    "InputError",
    "Intervention",
    "Learner",
    "LinearForm",
    "Momentum",
    "NStep",
    "Natural",
    "Needs",
    "Network",
    "NetworkView",
    "NonNegative",
    "Normalizer",
    "Optimizer",
    "Part",
    "Penalized",
    "PerRun",
    "Positive",
    "QLearning",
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
