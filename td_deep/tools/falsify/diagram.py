"""A small problem as a picture: states on a circle, and an arrow for each move."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.path import Path as Curve

from td_deep.core.model import Array
from td_deep.results.storage import writing
from td_deep.tools.falsify.problems import Small
from td_deep.views.style import look

RADIUS = 0.42
LOOKS: Any = (("#222222", "solid"), ("#0072B2", "dashed"))  # of each action
SYMBOLS = {
    "x": "the state's features",
    "d": "the state's share of the updates",
    "p": "the chance of this move, given the action",
    "π": "the action's chance under the target policy",
    "b": "the action's chance under the behavior policy",
    "r": "the reward",
}


def draw(problem: Small, control: bool, files: Sequence[Path]) -> None:
    with look():
        figure = _figure(problem, control)
        for file in files:
            with writing(file, "file"):
                figure.savefig(file, bbox_inches="tight", dpi=150, metadata={"CreationDate": None})


def _figure(problem: Small, control: bool) -> Figure:
    (states, actions, _), count = problem.size, problem.size[0] + problem.ends
    angles = np.pi - 2 * np.pi * np.arange(count) / count
    outward = np.column_stack([np.cos(angles), np.sin(angles)])
    places = outward * max(1.4, 0.55 * count) * (count > 1)
    figure = Figure()
    ax = figure.add_axes((0, 0, 1, 1), aspect="equal")
    for state, place in enumerate(places):
        if state == states:
            ax.add_patch(
                Rectangle(place - RADIUS * 0.7, 1.4 * RADIUS, 1.4 * RADIUS, fc="0.85", ec="0.2", zorder=3)
            )
        else:
            ax.add_patch(Circle(place, RADIUS, fc="white", ec="0.2", zorder=3))
        ax.text(
            place[0],
            place[1],
            _label(problem, state),
            ha="center",
            va="center",
            fontsize=9 if problem.size[2] < 3 else 7,
            zorder=4,
        )
    taken = np.ones((states, actions)) if problem.behavior_policy is None else problem.behavior_policy
    for state, action in np.argwhere(taken):
        for successor in np.flatnonzero(problem.transitions[state, action]):
            notes = _notes(problem, control, state, action, int(successor))
            _arrow(ax, places[state], places[successor], outward[state], action, notes)
    ax.autoscale_view()
    ax.set_axis_off()
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())
    figure.set_size_inches(width * 1.1, height * 1.1)
    if actions > 1:
        lines = [Line2D([], [], color=color, linestyle=style) for color, style in LOOKS]
        ax.legend(
            lines,
            ["action 0", "action 1"],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=2,
            frameon=False,
        )
    used = [symbol for symbol in SYMBOLS if any(f"{symbol} =" in text.get_text() for text in ax.texts)]
    key = "\n".join(f"{symbol}: {SYMBOLS[symbol]}" for symbol in used)
    below = (0, -26 if actions > 1 else -4)
    ax.annotate(key, (0, 0), below, "axes fraction", "offset points", va="top", fontsize=8)
    return figure


def _label(problem: Small, state: int) -> str:
    if state == problem.size[0]:
        return "end"
    features = ", ".join(f"{number + 0.0:.3g}" for number in problem.features[state])
    lines = [f"$s_{{{state}}}$", *textwrap.wrap(f"x = {features}", 12)]
    if problem.state_weights is not None:
        lines.append(f"d = {problem.state_weights[state]:.3g}")
    return "\n".join(lines)


def _notes(problem: Small, control: bool, state: int, action: int, successor: int) -> str:
    chance, reward = problem.transitions[state, action, successor], problem.rewards[state, action]
    notes = {"p": chance} if chance < 1 else {}
    if problem.size[1] > 1 and not control:
        notes["π"] = problem.target_policy[state, action]
    if problem.behavior_policy is not None:
        notes["b"] = problem.behavior_policy[state, action]
    notes |= {"r": reward} if reward else {}
    return ", ".join(f"{name} = {value:.3g}" for name, value in notes.items())


def _arrow(ax: Axes, start: Array, end: Array, outward: Array, action: int, label: str) -> None:
    """A cubic curve from rim to rim. The second action's bends further, or loops beside the first's."""
    if np.allclose(start, end):
        turn = np.arctan2(outward[1], outward[0]) + (0.75 if action else -0.75)
        leave, arrive = (np.array([np.cos(turn + side), np.sin(turn + side)]) for side in (0.45, -0.45))
        reach = 1.3
    else:
        along = (end - start) / np.linalg.norm(end - start)
        side = np.array([-along[1], along[0]]) * (0.85 if action else 0.25)
        leave, arrive = ((way + side) / np.linalg.norm(way + side) for way in (along, -along))
        reach = np.linalg.norm(end - start) / 2.5
    points = np.array(
        [start + RADIUS * leave, start + reach * leave, end + reach * arrive, end + RADIUS * arrive]
    )
    color, style = LOOKS[action]
    curve = Curve(points, [Curve.MOVETO, *[Curve.CURVE4] * 3])
    ax.add_patch(
        FancyArrowPatch(path=curve, arrowstyle="-|>", mutation_scale=12, color=color, linestyle=style)
    )
    middle = np.array([1, 3, 3, 1]) @ points / 8
    if np.allclose(start, end):  # a loop is too small to bear its label
        middle[1] += np.copysign(0.2, middle[1] - start[1])
    ax.update_datalim([middle - 0.2, middle + 0.2])
    backing = {"fc": "white", "ec": "none", "pad": 1}
    ax.text(
        middle[0],
        middle[1],
        label,
        color=color,
        ha="center",
        va="center",
        fontsize=8,
        bbox=backing if label else None,
    )
