"""Masses in a tree of partial sums, so that a draw and a change each cost the logarithm of their number."""

import torch
from torch import Tensor

BRANCHES = 16

SumTree = list[Tensor]  # levels of [nodes, BRANCHES], from the leaves to a single node


def empty(size: int, like: Tensor) -> SumTree:
    nodes = -(-size // BRANCHES)
    return [like.new_zeros(nodes, BRANCHES), *(empty(nodes, like) if nodes > 1 else [])]


def mass(tree: SumTree, leaves: Tensor) -> Tensor:
    return tree[0][leaves // BRANCHES, leaves % BRANCHES]


def assign(tree: SumTree, leaves: Tensor, masses: Tensor) -> None:
    """In place. Sums are taken afresh from the children, so that rounding errors never build up."""
    for level in tree:
        nodes = leaves // BRANCHES
        level.index_put_((nodes, leaves % BRANCHES), masses)
        leaves, masses = nodes, level[nodes].sum(-1)


def find(tree: SumTree, fractions: Tensor) -> Tensor:
    """The leaves at these fractions of the total mass. Rounding never leads to a leaf of mass zero."""
    nodes = torch.zeros_like(fractions, dtype=torch.int64)
    branches = torch.arange(BRANCHES, device=nodes.device)
    remaining = fractions * tree[-1].sum()
    for level in reversed(tree):
        masses = level[nodes]
        before = masses.cumsum(-1) - masses
        branch = torch.where((masses > 0) & (before <= remaining[:, None]), branches, 0).amax(-1)
        first_filled = torch.where(masses > 0, branches, BRANCHES).amin(-1) % BRANCHES
        branch = branch.maximum(first_filled)
        remaining = remaining - before.gather(1, branch[:, None])[:, 0]
        nodes = nodes * BRANCHES + branch
    return nodes
