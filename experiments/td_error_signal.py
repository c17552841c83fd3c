"""The TD error as a prediction-error signal (Sutton and Barto, §15.6)."""

import numpy as np
from matplotlib.figure import Figure

from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import below, draw_mean, setting_of

CLAIM = (
    "As a cue comes to predict a reward, the TD error moves from the reward to the cue. It then dips "
    "below zero when the reward is withheld."
)

CUE, OUTCOME = 1, -1  # places in a trial, which begins with a step of waiting


def trial_errors(results: Results, reward: float) -> tuple[Array, Array]:
    """Steps [K], and the TD errors [seeds, K, time] of a trial under the values logged at each."""
    steps, values = results.series("values", runs_where(results, problem="conditioning")["run_id"])
    here = np.concatenate([values[..., :1], values], axis=-1)
    targets = setting_of(results, results.runs, "gamma") * values
    return steps, np.concatenate([targets, np.full_like(values[..., :1], reward)], axis=-1) - here


def check(results: Results) -> list[Finding]:
    rewarded, withheld = (trial_errors(results, reward)[1] for reward in (1, 0))
    first, last, dip = rewarded[:, 0], rewarded[:, -1], withheld[:, -1, OUTCOME]
    return [
        below(
            "Before learning, the error is smaller at the cue than at the reward.",
            first[:, CUE],
            first[:, OUTCOME],
        ),
        below("After learning, it is smaller at the reward than at the cue.", last[:, OUTCOME], last[:, CUE]),
        below(
            "Withholding the reward now gives a lower error than it did at first.",
            dip,
            withheld[:, 0, OUTCOME],
        ),
    ]


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 4, 10, 3, sharey=True, width_ratios=[1, 1, 1, 1.4])
    (steps, rewarded), (_, withheld) = (trial_errors(results, reward) for reward in (1, 0))
    trials = {
        "Before learning": rewarded[:, 0],
        "After learning": rewarded[:, -1],
        "After learning, reward withheld": withheld[:, -1],
    }
    times = np.arange(rewarded.shape[-1])
    for ax, (title, errors) in zip(axes, trials.items(), strict=False):
        colors = [PALETTE[7], PALETTE[0], *[PALETTE[7]] * (len(times) - 3), PALETTE[1]]
        ax.bar(times, errors.mean(0), color=colors)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set_xticks(times[[CUE, OUTCOME]], ["cue", "reward due"])
        ax.set_title(title)
    draw_mean(axes[-1], steps, rewarded[..., CUE], "at the cue", PALETTE[0])
    draw_mean(axes[-1], steps, rewarded[..., OUTCOME], "at the reward", PALETTE[1])
    axes[-1].set(title="While learning", xlabel="step")
    axes[-1].locator_params("x", nbins=4)
    axes[-1].legend(loc="lower right")
    axes[0].set_ylabel("TD error, mean over seeds")
    picture.suptitle("The TD error moves to the cue, and dips when the reward is withheld")
    return picture
