"""Two mistakes in setting up order execution, each judged in the correct problem."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from td_deep import exact
from td_deep.core.model import Array
from td_deep.problems.execution import Execution
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import DASHED, below, draw_mean, problem_of, setting_of, within

CLAIM = (
    "Q-learning converges on the problem that it is given. Logging a recording's cutoff as an ending makes "
    "it undervalue inventory and sell too fast. Leaving out costs makes it overvalue inventory. "
    "Both policies earn less than the one learned from correct records."
)

COLORS = {"correct": PALETTE[0], "cutoff as ending": PALETTE[1], "costs left out": PALETTE[4]}
CLOSE = 0.02  # of the best policy's value


class Judged(NamedTuple):
    """Each is [seeds, inventory], for orders that start with all the time left."""

    believed: Array
    earned: Array  # exactly, by the greedy policy in the correct problem
    first_order: Array


def judge(results: Results) -> tuple[Judged, dict[str, Judged]]:
    """The best policy, and each variant's."""
    correct = runs_where(results, variant="correct")
    problem, gamma = problem_of(results, correct, Execution), setting_of(results, correct, "gamma")
    model, units = problem.model(), np.arange(1, problem.inventory + 1)
    starts = units * problem.deadline - 1

    def judged(tables: Array) -> Judged:
        greedy = tables.argmax(-1)
        earned = np.array([exact.state_values(model, gamma, np.eye(model.actions)[row]) for row in greedy])
        return Judged(tables.max(-1)[:, starts], earned[:, starts], np.minimum(greedy[:, starts], units))

    def table(run_id: str) -> Array:
        weights = results.parameters(run_id)
        return weights["table"] if "table" in weights else np.pad(weights["weight"].T, ((0, 1), (0, 0)))

    learned = {name: np.array([*map(table, runs_where(results, variant=name)["run_id"])]) for name in COLORS}
    return judged(exact.action_values(model, gamma)[None]), {name: judged(q) for name, q in learned.items()}


def check(results: Results) -> list[Finding]:
    best, found = judge(results)
    correct, cut, free = (Judged(*(part.mean(1) for part in found[name])) for name in COLORS)
    truth, close = best.earned.mean(), CLOSE * abs(best.earned.mean())
    own_error = runs_where(results, variant="costs left out")["value_error"]
    return [
        within(
            "With the cutoff as a truncation, the learned values are the true ones.",
            correct.believed,
            truth,
            close,
        ),
        within("Their policy earns what the best one does.", correct.earned, truth, close),
        below("With the cutoff as an ending, values are lower.", cut.believed, correct.believed),
        below("The correct learner opens with smaller orders.", correct.first_order, cut.first_order),
        below("The mistaken one earns less.", cut.earned, correct.earned),
        within("Without costs, the error in that problem's own terms is near zero.", own_error, 0, close),
        below("Yet the policy earns less than its values promise.", free.earned, free.believed),
        below("It also earns less than the correct learner's.", free.earned, correct.earned),
    ]


def figure(results: Results) -> Figure:
    picture, [(values, orders, losses)] = new_figure(1, 3, 10, 3.3)
    best, found = judge(results)
    units = np.arange(best.earned.shape[1]) + 1
    for name, color in COLORS.items():
        draw_mean(values, units, found[name].believed, name, color, "o-")
        draw_mean(orders, units, found[name].first_order, name, color, "o-")
        draw_mean(losses, units, best.earned - found[name].earned, name, color, "o-")
    values.plot(units, best.earned[0], label="best policy, exact", **DASHED)
    orders.plot(units, best.first_order[0], **DASHED)
    values.set(title="What it believes", ylabel="learned value")
    orders.set(title="What it does", ylabel="first order, in units")
    losses.set(title="What that costs", ylabel="net revenue lost")
    values.legend()
    picture.supxlabel("units to sell", size=9)
    picture.suptitle("Order execution: a mistake in the records is learned faithfully")
    return picture
