"""Reading and writing one row of a table, at an index that differs between runs."""

import torch
from torch import Tensor


def get(table: Tensor, *indices: Tensor) -> Tensor:
    """`table[indices]`. Older PyTorch makes a Python number of a 0-d index there, which vmap refuses."""
    return torch.ops.aten.index(table, list(indices))


def put(buffer: Tensor, index: Tensor, value: Tensor) -> Tensor:
    """In place."""
    return buffer.index_put_((index[None],), value[None])
