"""Sparse initial weights."""

import math

import torch
from torch import nn


@torch.no_grad()
def sparsify(module: nn.Module, sparsity: float) -> nn.Module:
    """Each unit loses that share of its inputs, rounded up, and its bias (Elsayed et al. 2024)."""
    for layer in module.modules() if sparsity else ():
        if isinstance(layer, nn.Linear):
            for row in layer.weight:
                row[torch.randperm(len(row))[: math.ceil(round(sparsity * len(row), 9))]] = 0
            layer.bias.zero_()
    return module
