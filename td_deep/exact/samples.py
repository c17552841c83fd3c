"""Sampled updates as random linear maps. Rewards only add to those, so they do not bear on growth."""

from bisect import bisect
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact.chain import CACHED, chain, update_weights
from td_deep.exact.method import Method
from td_deep.exact.stability import value_space

FORGOTTEN = 1e-14  # a step whose weight in a return or a trace is below this adds nothing
FEWEST_EPISODES = 128


class Steps(NamedTuple):
    state: Array
    action: Array
    successor: Array
    ends: Array  # the next step is another episode's


def draws_states(model: FiniteModel, off_policy: bool) -> bool:
    return off_policy and model.state_weights is not None


def acting_policy(model: FiniteModel, off_policy: bool) -> Array:
    if off_policy and model.state_weights is None and model.behavior_policy is not None:
        return model.behavior_policy
    return model.target_policy


def independent(model: FiniteModel, method: Method) -> bool:
    return method.replayed or draws_states(model, method.off_policy)


def transitions(model: FiniteModel, off_policy: bool) -> tuple[Steps, Array]:
    """Every step that can be learned from, and its chance given its state."""
    chances = acting_policy(model, off_policy)[..., None] * model.transitions
    state, action, successor = found = np.nonzero(chances * update_weights(model, off_policy)[:, None, None])
    return Steps(state, action, successor, np.ones(len(state), bool)), chances[found]


@lru_cache(CACHED)
def trajectory(model: FiniteModel, off_policy: bool, length: int, limit: int | None) -> Steps:
    """Episodes of at most `limit` steps, one after another. The draws are the same at every call."""
    policy, terminal = acting_policy(model, off_policy), model.terminal.tolist()

    @cache
    def choices(state: int | None) -> tuple[list[float], list[int]]:
        if state is None:
            chances = update_weights(model, True) if draws_states(model, off_policy) else model.start
        else:
            chances = (policy[state, :, None] * model.transitions[state]).ravel()
        possible = np.flatnonzero(chances)
        return chances[possible].cumsum()[:-1].tolist(), possible.tolist()

    visited, outcomes, ends, size = [], [], [], model.states
    state, age = 0, 0
    for restart, draw in zip(*np.random.default_rng(0).random((2, length)).tolist(), strict=True):
        if not age:
            edges, options = choices(None)
            state = options[bisect(edges, restart)]
        edges, options = choices(state)
        outcome = options[bisect(edges, draw)]
        visited.append(state)
        outcomes.append(outcome)
        state, age = outcome % size, age + 1
        if terminal[state] or age == limit:
            age = 0
        ends.append(not age)
    ends[-1] = True
    return Steps(np.array(visited), *np.divmod(outcomes, size), np.array(ends))


def state_size(model: FiniteModel, method: Method) -> int:
    """How many numbers an update acts on: the weights, then the target's or the second vector."""
    size = weight_count(model, method)
    return 2 * size if method.has_target or method.has_secondary else size + (method.view == "dutch_traces")


def weight_count(model: FiniteModel, method: Method) -> int:
    columns = model.actions if method.family == "q_learning" else 1
    return columns * len(value_space(model, method.tabular).start)


def sampled_terms(
    model: FiniteModel, method: Method, count: int, greedy: Array | None
) -> tuple[Array, Array]:
    """`terms` of this many samples, in the order of their trajectory."""
    if not draws_states(model, method.off_policy):
        return terms(model, method, trajectory(model, method.off_policy, count, model.time_limit), greedy)
    # Each episode lasts as long as one return needs, and only its first step is learned from.
    span = _span(method)
    steps = trajectory(model, True, max(count * min(span, 4), FEWEST_EPISODES * span), span)
    firsts = np.flatnonzero(np.roll(steps.ends, 1))
    firsts = firsts[np.arange(count) * len(firsts) // count]  # long episodes are few, and are used again
    left, right = terms(model, method, steps, greedy)
    return left[firsts], right[firsts]


def _span(method: Method) -> int:
    fading = method.gamma * method.lam
    reach = np.log(FORGOTTEN) / np.log(fading) if 0 < fading < 1 else np.inf if fading else 1
    return int(np.ceil(min(reach, method.n or 1000)))


def terms(model: FiniteModel, method: Method, steps: Steps, greedy: Array | None) -> tuple[Array, Array]:
    """U and V [steps, K, N]: a step's direction is Σₖ Uₖ (Vₖ · z), for the state z of `state_size`."""
    features = value_space(model, method.tabular).features
    x, onward = features[steps.state], method.gamma * features[steps.successor]
    rho = _ratios(model, method)[steps.state, steps.action, None]
    if greedy is not None:
        own, best = np.eye(model.actions)[steps.action], np.eye(model.actions)[greedy[steps.successor]]
        x, onward = (
            np.einsum("ta,td->tad", *pair).reshape(len(x), -1) for pair in ((own, x), (best, onward))
        )
    zero, goes_on = np.zeros_like(x), ~steps.ends[:, None]

    pairs: list[tuple[list[Array], list[Array]]]
    if method.has_secondary:
        error, estimate, second = [onward - x, zero], [zero, x], method.secondary_ratio * x
        first, correction = (zero, x - onward) if method.family == "gtd2" else (x, -onward)
        pairs = [([rho * first, rho * second], error), ([rho * correction, -second], estimate)]
    elif method.family == "residual":
        pairs = [([rho * (x - onward)], [onward - x])]
    elif method.view == "dutch_traces":
        # The last entry of z is the value that the last step saw here, before its update.
        trace, one = _dutch_trace(method, x, goes_on), np.ones_like(rho)
        ahead = goes_on * features[steps.successor]
        pairs = [([trace, 0 * one], [onward, -one]), ([-x, 0 * one], [x, -one])]
        pairs.append(([zero, one / (method.lr or 1)], [ahead, -one]))
    else:
        if method.view == "traces":
            pushed, bootstrap = _trace(method, x, rho, goes_on), onward
        else:
            pushed, bootstrap = rho * x, _bootstrap(method, onward, rho, goes_on)
        pairs = [([pushed, zero], [-x, bootstrap]) if method.has_target else ([pushed], [bootstrap - x])]
    left, right = (np.stack([np.hstack(pair[side]) for pair in pairs], 1) for side in (0, 1))
    return left, right


def shrinkage(model: FiniteModel, method: Method) -> Array:
    """[N, N]: the part of every update that ridge and TDRC's regularization make."""
    size, kept = weight_count(model, method), np.ones(state_size(model, method))
    kept[:size] -= method.lr * method.ridge
    if method.has_secondary:
        kept[size:] -= method.lr * method.secondary_ratio * method.regularization
    return np.diag(kept)


def target_move(model: FiniteModel, method: Method) -> Array:
    """[N, N]: what happens at the end of each target period."""
    if not method.has_target:
        return np.eye(state_size(model, method))
    return np.kron([[1, 0], [method.tau, 1 - method.tau]], np.eye(weight_count(model, method)))


def ratio_spread(model: FiniteModel, method: Method) -> float:
    """The mean square, at its largest, of the weight that a return or a trace puts on a distant step.

    It is at most 1 without importance ratios. With them it can be infinite, and rare samples then rule.
    """
    if method.one_step:
        return 1.0
    fading = method.gamma * (1.0 if method.family == "emphatic" and method.lam < 1 else method.lam)
    policy = acting_policy(model, method.off_policy) * _ratios(model, method) ** 2
    radius = fading**2 * np.abs(np.linalg.eigvals(chain(model, policy)[0])).max()
    with np.errstate(over="ignore"):
        return float(radius ** ((method.n or np.inf) - 1)) if radius > 1 + 1e-9 else 1.0


def uses_ratios(model: FiniteModel, method: Method) -> bool:
    return bool((_ratios(model, method) != 1).any())


def _ratios(model: FiniteModel, method: Method) -> Array:
    acting = acting_policy(model, method.off_policy)
    corrected = (acting > 0) & method.ratios & (method.family != "q_learning")
    return np.divide(model.target_policy, acting, out=np.ones_like(acting), where=corrected)


def _bootstrap(method: Method, onward: Array, rho: Array, goes_on: Array) -> Array:
    """The features whose values make up each step's return."""
    carried = goes_on * method.lam * np.roll(rho, -1, 0)
    own = onward * (1 - carried if method.view == "lambda_return" else ~goes_on)
    return _recur(own, method.gamma * carried, onward, (method.n or len(rho)) - 1, -1)


def _trace(method: Method, x: Array, rho: Array, goes_on: Array) -> Array:
    carried = method.gamma * np.roll(goes_on, 1, 0)
    if method.family == "emphatic":
        one = np.ones_like(rho)
        follow_on = _recur(one, carried * np.roll(rho, 1, 0), one, len(x), 1)
        x = x * (method.lam + (1 - method.lam) * follow_on)
    return _recur(rho * x, rho * method.lam * carried, 0 * x, len(x), 1)


def _dutch_trace(method: Method, x: Array, goes_on: Array) -> Array:
    trace, decayed = np.empty_like(x), np.zeros(x.shape[1])
    for index, fading in enumerate((method.gamma * method.lam * goes_on[:, 0]).tolist()):
        trace[index] = decayed + (1 - method.lr * (decayed @ x[index])) * x[index]
        decayed = fading * trace[index]
    return trace


def _recur(own: Array, carried: Array, last: Array, depth: int, lag: int) -> Array:
    """y[t] = own[t] + carried[t] y[t − lag], `depth` deep, where y is `last`. By repeated doubling."""
    while depth:
        if np.abs(carried).max() < FORGOTTEN:
            return own
        if depth % 2:
            last = own + carried * np.roll(last, lag, 0)
        own, carried = own + carried * np.roll(own, lag, 0), carried * np.roll(carried, lag, 0)
        depth, lag = depth // 2, 2 * lag
    return last
