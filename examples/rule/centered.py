from dataclasses import dataclass

from td_deep.extend import Fraction, PerRun, Rule, Update, backup


@dataclass(frozen=True)
class CenteredTD(Rule):
    """TD(0) on errors from which their running mean is subtracted."""

    rate: PerRun[Fraction] = 0.1

    def init(self, learner):
        return 0.0

    def update(self, learner, batch, mean):
        step = batch.first
        value, gradient = learner.predict(step.observation)
        error = backup(step, learner.target(step.next_observation)[:, 0]) - value
        centered = step.weight * step.ratio * (error - mean)
        return Update(gradient(centered), error, mean + self.rate * centered.sum())
