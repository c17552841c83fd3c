"""Trees of tensors: dicts, tuples, NamedTuples and dataclasses, nested freely."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from td_deep.core.settings import per_run_fields

T = TypeVar("T")
Weights = dict[str, Tensor]


def children(tree: Any) -> dict[str, Any] | None:
    """The named parts of a container; None for anything else."""
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", map(str, range(len(tree)))), tree, strict=True))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None


def with_children(tree: T, parts: dict[str, Any]) -> T:
    """A container like `tree` that holds `parts`. A dataclass's checks do not run again."""
    kind: Any = type(tree)
    if isinstance(tree, dict):
        return kind(parts)
    if isinstance(tree, tuple | list):
        return kind(**parts) if hasattr(tree, "_fields") else kind(parts.values())
    result = copy.copy(tree)
    for name, part in parts.items():
        object.__setattr__(result, name, part)
    return result


def tree_map(function: Callable[..., Any], tree: T, *others: Any) -> T:
    """Apply a function to each tensor, together with those at the same place in `others`."""
    if isinstance(tree, Tensor):
        return function(tree, *others)
    if (parts := children(tree)) is None:
        return tree
    rest: list[Any] = [children(other) for other in others]
    return with_children(tree, {k: tree_map(function, v, *(r[k] for r in rest)) for k, v in parts.items()})


def flatten(tree: Any, path: str = "") -> dict[str, Tensor]:
    """Every tensor, by its path, such as `/weights/bias`."""
    if isinstance(tree, Tensor):
        return {path: tree}
    leaves: dict[str, Tensor] = {}
    for name, part in (children(tree) or {}).items():
        leaves |= flatten(part, f"{path}/{name}")
    return leaves


def unflatten(template: T, leaves: Mapping[str, Any], path: str = "") -> T:
    if isinstance(template, Tensor):
        return leaves[path]
    if (parts := children(template)) is None:
        return template
    return with_children(template, {k: unflatten(v, leaves, f"{path}/{k}") for k, v in parts.items()})


def paths_of(tree: T, pick: Callable[[T], Any]) -> set[str]:
    """Where the tensors lie that `pick` takes from the tree."""
    marks = {path: torch.empty(0) for path in flatten(tree)}
    picked = set(map(id, flatten(pick(unflatten(tree, marks))).values()))
    return {path for path, mark in marks.items() if id(mark) in picked}


def for_each(function: Callable[..., T], *trees: Any) -> T:
    """`vmap` over the first axis of every tensor, for trees that may hold other things too."""
    made = []

    def one(leaves: dict[str, Tensor]) -> dict[str, Tensor]:
        made.append(function(*unflatten(trees, leaves)))
        return flatten(made[0])

    leaves = torch.func.vmap(one)(flatten(trees))
    return unflatten(made[0], leaves)


def skeleton(tree: Any) -> Any:
    """Everything but the tensors' contents. Trees with equal skeletons can share a batch."""
    if isinstance(tree, Tensor):
        return tree.shape, tree.dtype
    if (parts := children(tree)) is None:
        return tree if isinstance(tree, Hashable) else id(tree)
    return type(tree), tuple((name, skeleton(part)) for name, part in parts.items())


def select(condition: Tensor, chosen: T, otherwise: T) -> T:
    """`where` over trees. Unlike multiplying by zero, it lets no NaN through from the other side."""
    return tree_map(lambda a, b: a if a is b else torch.where(condition, a, b), chosen, otherwise)


def zeros_like(tree: T) -> T:
    return tree_map(torch.zeros_like, tree)


def dot(first: Weights, second: Weights) -> Tensor:
    return torch.stack([(first[name] * second[name]).sum() for name in first]).sum()


def norm(weights: Weights) -> Tensor:
    return dot(weights, weights).sqrt()


def tensorize(tree: T, dtype: torch.dtype) -> T:
    """Turn the `PerRun` numbers of every component into tensors."""
    if isinstance(tree, Tensor) or (parts := children(tree)) is None:
        return tree
    kind: Any = type(tree)
    per_run = per_run_fields(kind) if dataclasses.is_dataclass(tree) else {}

    def convert(name: str, part: Any) -> Any:
        if name in per_run and isinstance(part, int | float):
            return torch.tensor(part, dtype=dtype if per_run[name] is float else None)
        return tensorize(part, dtype)

    return with_children(tree, {name: convert(name, part) for name, part in parts.items()})
