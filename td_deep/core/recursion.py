"""The one recursion behind every return: G[k] = term[k] + carry[k] * G[k + 1]."""

from typing import Any

import torch
from torch import Tensor


def _unroll(terms: Tensor, carries: Tensor) -> Tensor:
    before = torch.cat([torch.ones_like(carries[..., :1]), carries[..., :-1]], -1)
    reached = (before == 0).cumsum(-1) == 0
    return torch.where(reached, before.cumprod(-1) * terms, 0).sum(-1)


def _unroll_batch(_: Any, dims: tuple[int | None, ...], *tensors: Tensor) -> tuple[Tensor, int]:
    leading = [t[None] if dim is None else t.movedim(dim, 0) for t, dim in zip(tensors, dims, strict=True)]
    return torch.ops.td_deep.discounted_sum(*torch.broadcast_tensors(*leading)), 0


# An operator of its own, so that generated code can stop at the first zero carry:
# a return then costs its true length, not the window's.
_library = torch.library.Library("td_deep", "FRAGMENT")
_library.define("discounted_sum(Tensor terms, Tensor carries) -> Tensor")
_library.impl("discounted_sum", _unroll, "CompositeExplicitAutograd")
torch.library.register_vmap("td_deep::discounted_sum", _unroll_batch, lib=_library)
DECOMPOSITIONS = {torch.ops.td_deep.discounted_sum.default: _unroll}  # for compilers that do not know it


def discounted_sum(terms: Tensor, carries: Tensor) -> Tensor:
    """G[0], along the last axis. Nothing after a zero carry is used, not even a NaN."""
    return terms[..., 0] if terms.shape[-1] == 1 else torch.ops.td_deep.discounted_sum(terms, carries)
