"""Everything that a rule, network or problem of your own needs, in one import. See docs/extending.md."""

from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.recursion import discounted_sum
from td_deep.core.settings import Count, Fraction, Natural, NonNegative, PerRun, Positive
from td_deep.core.trees import Weights, dot, norm, select, tree_map, zeros_like
from td_deep.networks.base import Network, Sizes
from td_deep.optimizers.base import Optimizer
from td_deep.policies.exploration import epsilon_greedy
from td_deep.problems.base import Environment, FiniteProblem
from td_deep.rules.base import LinearForm, Rule, Setup, Update
from td_deep.rules.learner import Learner, take
from td_deep.rules.returns import backup, following, lambda_return, n_step_return
from td_deep.rules.semi_gradient import NStep, SemiGradient
from td_deep.rules.traces import Traces

__all__ = [
    "Batch",
    "Count",
    "Environment",
    "FiniteModel",
    "FiniteProblem",
    "Fraction",
    "InputError",
    "Learner",
    "LinearForm",
    "NStep",
    "Natural",
    "Network",
    "NonNegative",
    "Optimizer",
    "PerRun",
    "Positive",
    "Random",
    "Rule",
    "SemiGradient",
    "Setup",
    "Sizes",
    "Traces",
    "Update",
    "Weights",
    "backup",
    "discounted_sum",
    "dot",
    "epsilon_greedy",
    "following",
    "lambda_return",
    "n_step_return",
    "norm",
    "select",
    "take",
    "tree_map",
    "zeros_like",
]
