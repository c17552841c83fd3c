"""How good the values are where a method settles, judged by what another set out to learn."""

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import q_learning, samples
from td_deep.exact.chain import update_weights
from td_deep.exact.linear import features_of
from td_deep.exact.method import Method
from td_deep.exact.stability import fixed_point
from td_deep.exact.values import action_values, state_values


def error_at_rest(model: FiniteModel, method: Method, goal: Method) -> float:
    """RMS, at the discount and under the state weights of `goal`. NaN if there is no place of rest."""
    if method.family == "q_learning":
        course = q_learning.course(model, method.after(method.updates))
        return error_of(model, goal, course.values) if course.end == "settles" else np.nan
    weights = fixed_point(model, method)
    return np.nan if weights is None else error_of(model, goal, features_of(model, method.tabular) @ weights)


def error_of(model: FiniteModel, goal: Method, values: Array | float) -> float:
    shares = update_weights(model, goal.off_policy)
    if goal.family == "q_learning":
        shares = shares[:, None] * samples.acting_policy(model, goal.off_policy)
    truth = (action_values if goal.family == "q_learning" else state_values)(model, goal.gamma)
    return float(np.sqrt((shares * (values - truth) ** 2).sum()))
