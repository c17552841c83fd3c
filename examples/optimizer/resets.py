from dataclasses import dataclass

from td_deep.extend import Adam, Count, Fraction, PerRun, select, tree_map, zeros_like


@dataclass(frozen=True)
class Resetting(Adam):
    """Adam that starts over every `period` updates, while replay is kept (Nikishin et al. 2022).

    The weights go back to their initial values, but for a share `keep` of what they have learned.
    """

    period: PerRun[Count] = 10_000
    keep: PerRun[Fraction] = 0.0

    def init(self, weights):
        return super().init(weights), weights

    def step(self, weights, direction, state, count, step_size):
        moments, initial = state
        since_reset = (count - 1) % self.period + 1
        weights, moments = super().step(weights, direction, moments, since_reset, step_size)
        shrunk = tree_map(lambda first, now: first + self.keep * (now - first), initial, weights)
        due = since_reset == self.period
        weights, moments = select(due, (shrunk, zeros_like(moments)), (weights, moments))
        return weights, (moments, initial)
