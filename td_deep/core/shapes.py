"""Checks on what a user's code returns, so that a wrong shape is never silently broadcast.

They look at shapes and types only, and so cost nothing in generated or compiled code.
"""

from typing import Any, TypeVar

import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.trees import children, with_children

T = TypeVar("T")


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {list(value.shape)}"
    parts = children(value)
    return f"a {type(value).__name__} of {list(parts)}" if parts else f"{value!r:.40}"


def _generality(tensor: Tensor) -> int:
    return 2 if tensor.is_floating_point() else int(tensor.dtype != torch.bool)


def _number(value: float, like: Tensor) -> Tensor:
    return torch.full((), value, device=like.device, dtype=like.dtype if isinstance(value, float) else None)


def conform(what: str, found: Any, due: T) -> T:
    """`found` in the containers and dtypes of `due`, whose tree and shapes it must have.

    A Python number serves as a tensor of no dimensions.
    """
    if isinstance(due, Tensor):
        if isinstance(found, int | float) and due.ndim == 0:
            found = _number(found, due if due.is_floating_point() else due.double())
        if isinstance(found, Tensor) and found.shape == due.shape:
            if _generality(found) > _generality(due):
                raise InputError(f"{what} holds {found.dtype} where {due.dtype} is due")
            return found.to(due.dtype)  # type: ignore[return-value]
    elif not (parts := children(due)):
        if not isinstance(found, Tensor) and not children(found):
            return due
    elif (given := children(found)) is not None and given.keys() == parts.keys():
        return with_children(due, {k: conform(f"{what}[{k}]", given[k], part) for k, part in parts.items()})
    raise InputError(f"{what} is {_describe(found)} where {_describe(due)} is due")


def as_state(what: str, tree: Any, like: Tensor) -> Any:
    """A first state, with every number a tensor on the device of `like`, and every float in its dtype."""
    if (parts := children(tree)) is not None:
        return with_children(tree, {k: as_state(f"{what}[{k}]", part, like) for k, part in parts.items()})
    if isinstance(tree, int | float):
        return _number(tree, like)
    if isinstance(tree, Tensor):
        return tree.to(like.device, like.dtype if tree.is_floating_point() else tree.dtype)
    if tree is not None:
        raise InputError(f"{what} is a {type(tree).__name__}; a state holds only tensors and numbers")
    return None
