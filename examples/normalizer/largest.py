from dataclasses import dataclass

import torch

from td_deep.extend import Normalizer


@dataclass(frozen=True)
class ByLargest(Normalizer):
    """Divides each input by the largest size that it has had so far."""

    observations: bool = True

    def init(self, example):
        return torch.zeros_like(example.inputs[0])

    def update(self, largest, step):
        return largest.maximum(step.inputs.abs().amax(0))

    def normalized(self, largest, inputs):
        return inputs / torch.where(largest > 0, largest, 1)

    def metrics(self, largest):
        return {"largest_input": largest.amax()}
