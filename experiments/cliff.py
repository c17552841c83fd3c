"""Sarsa against Q-learning on the cliff (Sutton and Barto, Example 6.6)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.problems.grids import Cliff
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, PALETTE, new_figure

from .classic import below, by_episode, draw_mean, problem_of

CLAIM = (
    "Q-learning finds the shortest path, along the edge. Sarsa allows for its own exploration, takes a "
    "longer path, and earns more while it learns."
)

RULES = {"sarsa": ("Sarsa", PALETTE[0]), "q_learning": ("Q-learning", PALETTE[1])}
ROWS, COLUMNS, SHORTEST = 4, 12, 13
SMOOTHING = 10  # episodes


def greedy_paths(results: Results, rule: str) -> list[list[int]]:
    """The cells on each run's greedy way to the goal. Runs whose greedy policy loops are left out."""
    runs, paths = runs_where(results, rule=rule), []
    model = problem_of(results, runs, Cliff).model()
    for run_id in runs["run_id"]:
        actions, path = results.parameters(run_id)["table"].argmax(1), [int(model.start.argmax())]
        while not model.terminal[path[-1]] and len(path) <= model.states:
            path.append(int(model.transitions[path[-1], actions[path[-1]]].argmax()))
        if model.terminal[path[-1]]:
            paths.append(path)
    return paths


def check(results: Results) -> list[Finding]:
    late, seeds = {}, len(runs_where(results, rule="sarsa"))
    for rule in RULES:
        returns = by_episode(results, runs_where(results, rule=rule), "episode_return")
        late[rule] = returns[:, returns.shape[1] // 2 :].mean(1)
    safe, bold = (np.array([len(path) - 1 for path in greedy_paths(results, rule)]) for rule in RULES)
    return [
        below(
            "In the second half of its episodes, Q-learning earns less than Sarsa.",
            late["q_learning"],
            late["sarsa"],
        ),
        Finding.check(
            f"Q-learning's greedy path always has {SHORTEST} steps.",
            bool(np.sum(bold == SHORTEST) == seeds),
            f"{np.sum(bold == SHORTEST)} of {seeds} seeds",
        ),
        Finding.check(
            "Sarsa's is longer for most seeds.",
            bool(np.sum(safe > SHORTEST) > seeds / 2),
            f"{np.sum(safe > SHORTEST)} of {seeds} are longer, and {seeds - len(safe)} more loop",
        ),
    ]


def figure(results: Results) -> Figure:
    picture, [(curves, grid)] = new_figure(1, 2, 8.5, 3.2)
    for rule, (name, color) in RULES.items():
        returns = by_episode(results, runs_where(results, rule=rule), "episode_return")
        smoothed = pd.DataFrame(returns.T).rolling(SMOOTHING, min_periods=1).mean()
        draw_mean(curves, smoothed.index + 1, smoothed.to_numpy().T, name, color)
        paths = greedy_paths(results, rule)
        for path, offset in zip(paths, np.linspace(-0.15, 0.15, len(paths)), strict=True):
            rows, columns = np.divmod(path, COLUMNS)
            grid.plot(columns + offset, rows + offset, color=color, linewidth=1, alpha=0.25)
    curves.set(
        title=f"Return while exploring, over the last {SMOOTHING} episodes", xlabel="episode", ylim=(-100, 0)
    )
    curves.legend(loc="upper left", ncols=2)
    grid.fill_between([0.5, COLUMNS - 1.5], ROWS - 1.5, ROWS - 0.5, color=GUIDE)
    for column, text, color in (
        (0, "start", "black"),
        (COLUMNS / 2 - 0.5, "the cliff", "white"),
        (COLUMNS - 1, "goal", "black"),
    ):
        grid.text(column, ROWS - 0.7, text, color=color, ha="center", va="center")
    grid.set(
        title="Each seed's greedy path",
        xlim=(-0.6, COLUMNS - 0.4),
        ylim=(ROWS - 0.5, -0.5),
        xticks=[],
        yticks=[],
    )
    grid.spines[:].set_visible(True)
    picture.suptitle("Q-learning walks the edge, and Sarsa earns more by keeping away")
    return picture
