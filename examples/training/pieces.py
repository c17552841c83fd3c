import math
from dataclasses import dataclass

import torch

from td_deep.extend import Count, Fraction, PerRun, Schedule, Target, Uniform, UniformReplay, select, tree_map


@dataclass(frozen=True)
class WithNewest(Uniform):
    def choose(self, oldest, stop, random):
        return torch.cat([stop[None] - 1, super().choose(oldest, stop, random)[1:]])


@dataclass(frozen=True)
class Combined(UniformReplay):
    """Every batch holds the newest step (Zhang and Sutton 2017)."""

    def source(self, needs):
        return WithNewest(self.ring(needs), needs.batch_size, self.warmup)


@dataclass(frozen=True)
class Cosine(Schedule):
    """From 1 to 0 over `steps`."""

    steps: PerRun[Count] = 10_000

    def factor(self, updates, step):
        return (1 + torch.cos(math.pi * step.minimum(self.steps).double() / self.steps)) / 2


@dataclass(frozen=True)
class Overshoot(Target):
    """Every `period` updates, the target moves to the online weights, and a share `beyond` further."""

    period: PerRun[Count] = 100
    beyond: PerRun[Fraction] = 0.1

    def follow(self, target, online, updates):
        moved = tree_map(lambda t, w: w + self.beyond * (w - t), target, online)
        return select(updates % self.period == 0, moved, target)
