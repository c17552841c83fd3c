import torch
from torch import nn


class Fourier(nn.Module):
    """A learned layer on fixed random features."""

    def __init__(self, inputs, outputs, features=32):
        super().__init__()
        self.register_buffer("frequencies", torch.randn(inputs, features))
        self.head = nn.Linear(features, outputs)

    def forward(self, observations):
        return self.head(torch.sin(observations @ self.frequencies))
