"""Returns: what a value is moved toward."""

from collections.abc import Callable

import torch
from torch import Tensor

from td_deep.core.records import Batch
from td_deep.core.recursion import discounted_sum
from td_deep.core.shapes import conform


def backup(step: Batch, next_value: Tensor) -> Tensor:
    """r + γ v(s′). After a true ending the value is left out, whatever it is."""
    next_value = conform("rule: the successor's value", next_value, step.reward)
    return step.reward + torch.where(step.discount == 0, 0, step.discount * next_value)


def following(field: Tensor) -> Tensor:
    """Each column's successor; it means something only where the batch `continues`."""
    return field.roll(-1, 1)


def _goes_on(batch: Batch, n: Tensor | int) -> Tensor:
    return batch.continues & (torch.arange(batch.reward.shape[1], device=batch.reward.device) + 1 < n)


def last_step(batch: Batch, n: Tensor | int) -> Batch:
    """The step of each window whose successor an n-step return bootstraps from."""
    goes_on = _goes_on(batch, n).long()
    return batch.at(discounted_sum(goes_on, goes_on))


def n_step_return(batch: Batch, n: Tensor | int, bootstrap: Callable[[Batch], Tensor]) -> Tensor:
    """Up to n rewards, then the bootstrap (Sutton and Barto, eq. 7.1), with per-decision ratios (§5.9).

    The first step's own ratio is left to the caller. `bootstrap` sees only the step that it is needed at.
    """
    goes_on, last = _goes_on(batch, n), last_step(batch, n)
    terms = torch.where(goes_on, batch.reward, backup(last, bootstrap(last))[:, None])
    return discounted_sum(terms, torch.where(goes_on, batch.discount * following(batch.ratio), 0))


def lambda_return(batch: Batch, n: Tensor | int, trace: Tensor, expected: Tensor, taken: Tensor) -> Tensor:
    """G = r + γ (expected + trace (G′ − taken)), cut at n steps (Munos et al. 2016, eq. 3).

    Each of the three is about a step's successor. For state values `taken` is `expected`.
    """
    goes_on = _goes_on(batch, n)
    terms = backup(batch, torch.where(goes_on, expected - trace * taken, expected))
    return discounted_sum(terms, torch.where(goes_on, batch.discount * trace, 0))


def every_lambda_return(rollout: Batch, lam: Tensor | float, next_value: Tensor) -> Tensor:
    """G = r + γ ((1 − λ) v′ + λ G′) at every step of a rollout, where `next_value` holds v′.

    Each pass doubles the steps that are summed, so a rollout takes the logarithm of its length in passes.
    """
    returns = backup(rollout, torch.where(rollout.continues, (1 - lam) * next_value, next_value))
    carry, reach = torch.where(rollout.continues, lam * rollout.discount, 0), 1
    while reach < returns.shape[1]:
        returns = returns + torch.where(carry == 0, 0, carry * returns.roll(-reach, 1))
        carry, reach = carry * carry.roll(-reach, 1), 2 * reach
    return returns
