from dataclasses import dataclass

from td_deep.extend import NonNegative, PerRun, Positive, Rule, Update, backup


@dataclass(frozen=True)
class DifferentialTD(Rule):
    """δ = r − R + v̄′ − v, where the average reward R moves by η α ρ δ (Wan, Naik and Sutton 2021)."""

    eta: PerRun[NonNegative] = 0.1
    mixing: Positive = 100.0  # the most steps that the problem takes to forget where it began

    def average_reward_horizon(self):
        return self.mixing

    def init(self, learner):
        return 0.0

    def update(self, learner, batch, average):
        step = batch.first
        value, gradient = learner.predict(step.observation)
        error = backup(step, learner.target(step.next_observation)[:, 0]) - average - value
        share = step.weight * step.ratio * error
        average = average + self.eta * learner.step_size * share.sum()
        return Update(gradient(share), error, average, metrics={"average_reward": average})
