"""A linear layer that explores by noise in its weights."""

import torch
from torch import Tensor, nn

FIRST_SPREAD = 0.5  # over the root of the number of inputs


class NoisyLinear(nn.Linear):
    """y = (W + σ ⊙ f(ε′) f(ε)ᵀ) x + b + σ_b ⊙ f(ε′), where f(ε) = sign(ε) √|ε| (Fortunato et al. 2018)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), FIRST_SPREAD / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), FIRST_SPREAD / inputs**0.5))

    def forward(self, input: Tensor) -> Tensor:
        mean = super().forward(input)
        if not self.training:
            return mean
        draws = (torch.randn(size) for size in (self.in_features, self.out_features))
        before, after = (draw.sign() * draw.abs().sqrt() for draw in draws)
        return mean + after * nn.functional.linear(before * input, self.weight_sigma, self.bias_sigma)
