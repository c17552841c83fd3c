"""True values, by dynamic programming."""

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel
from td_deep.exact.chain import chain, geometric_sum
from td_deep.problems.endings import steps_to_end

TIE = 1e-11  # actions whose values differ by less than this share of the largest are equally good


def state_values(model: FiniteModel, gamma: float, policy: Array | None = None) -> Array:
    """v = (I − γP)⁻¹ r, for the target policy unless another is given."""
    policy = model.target_policy if policy is None else policy
    if gamma == 1:
        steps_to_end(model, policy)
    moves, rewards = chain(model, policy)
    return geometric_sum(gamma * moves, None, rewards)


def action_values(model: FiniteModel, gamma: float, epsilon: float = 0.0) -> Array:
    """Q [S, A] of the best ε-greedy policy, by policy iteration. At γ = 1, of the best one that ends."""
    rewards = np.einsum("sat,sat->sa", model.transitions, model.rewards)
    greedy = _toward_an_ending(model) if gamma == 1 else rewards.argmax(1)
    tried = set()
    while greedy.tobytes() not in tried:
        tried.add(greedy.tobytes())
        chosen = np.arange(model.actions) == greedy[:, None]
        try:
            values = state_values(model, gamma, (1 - epsilon) * chosen + epsilon / model.actions)
        except InputError:
            # A strict improvement on a policy that ends can only loop if the loop pays.
            raise InputError("gamma=1 lets a policy collect reward forever: set gamma below 1") from None
        q = rewards + gamma * (model.transitions @ values)
        greedy = np.where(q.max(1) - q[chosen] > TIE * np.abs(q).max(), q.argmax(1), greedy)
    return q


def _toward_an_ending(model: FiniteModel) -> Array:
    """In each state, the action most likely to bring an ending nearer."""
    steps = steps_to_end(model, np.ones((model.states, model.actions)))
    return np.einsum("sat,st->sa", model.transitions, steps < steps[:, None]).argmax(1)
