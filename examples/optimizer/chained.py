from dataclasses import dataclass

from td_deep.extend import Chain, Clip, Fraction, Momentum, PerRun, Positive, RMSProp


@dataclass(frozen=True)
class ClippedAfter(Chain):
    """RMSProp with momentum, which clips the scaled step and not the gradient."""

    momentum: PerRun[Fraction] = 0.9
    most: PerRun[Positive] = 100.0

    def parts(self):
        return [RMSProp(alpha=0.95), Momentum(self.momentum), Clip(self.most)]
