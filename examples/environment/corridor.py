from dataclasses import dataclass

from td_deep.extend import Environment, NonNegative, PerRun


@dataclass(frozen=True)
class Corridor(Environment):
    """Walk left or right in a gusty wind. Reaching position 1 pays 1, and ends the episode."""

    wind: PerRun[NonNegative] = 0.05

    actions = 2
    max_reward = 1
    time_limit = 100

    def reset(self, random):
        return random.uniform(1) / 2

    def step(self, position, action, random):
        position = (position + 0.2 * action - 0.1 + self.wind * random.normal(1)).clamp(min=0)
        arrived = position[0] >= 1
        return position, arrived, arrived
