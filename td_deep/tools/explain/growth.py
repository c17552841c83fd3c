"""Where: the states, actions and layers that grew first. This describes the run, and names no cause."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from td_deep.agent.state import AgentState, learned_weights
from td_deep.assembly.task import known_of
from td_deep.core.model import Array
from td_deep.core.records import latest
from td_deep.results.curves import whole_curve
from td_deep.tools.explain.subject import Subject
from td_deep.tools.past_agents import PastAgent, agents_at

MOMENTS = 16  # over the whole way to the threshold, and as many again over its last stretch
PROBES = 512  # stored steps that stand in for the states of a problem that is not finite
LEADING_SHARE, MOST_NAMED = 0.05, 5
STANDS_OUT = 0.8  # standard deviations between the leading observations and all
LAYER_GROWTH = 2.0


@dataclass(frozen=True)
class Place:
    state: int | None  # where states are numbered
    observation: list[float] | None  # where it is a short vector
    action: int | None  # of a control rule with discrete actions
    step: int | None  # by which its value had passed the level
    ratio: float  # its value over the bound, at the end


@dataclass(frozen=True)
class Region:
    """The number of an observation in which the leading ones differ most from the rest."""

    index: int
    mean: float
    usual_mean: float


@dataclass(frozen=True)
class Layer:
    name: str
    doubled_at: int | None
    first_norm: float
    last_norm: float


@dataclass(frozen=True)
class Growth:
    level: float  # in bounds
    places: list[Place]  # the earliest first
    region: Region | None
    action: int | None  # that nearly all of the leading places share
    untaken_share: float | None  # of the leading places: the data took another action there
    layers: list[Layer]  # the earliest first
    weight: str  # the one that moved furthest


class Picture(NamedTuple):
    steps: Array  # [moments]
    ratios: Array  # [places, moments], the earliest place first
    names: list[str]  # of those places
    norms: dict[str, Array]  # each [moments]
    observations: Array | None  # [places, size], where they are short vectors
    axes: list[int]  # of an observation, the most telling first
    leading: int  # how many of the places


class Replayed(NamedTuple):
    growth: Growth
    picture: Picture
    data_has_every_action: bool


def replay(subject: Subject) -> Replayed:
    """Computes the run again, up to where it passed the threshold."""
    agents: list[PastAgent] = []
    states: list[AgentState] = []
    for agent in agents_at(subject.results, subject.run.id, _moments(subject), True, True):
        agents = [agent]  # only the last keeps its replay, which may be large
        states.append(agent.state._replace(memory=()))
    steps = np.array([int(state.step) for state in states])
    seen, taken = _probes(subject, agents[0].state)
    values = np.stack([_values(subject, state, seen) for state in states], -1)  # [probes, columns, moments]
    sizes = np.abs(values) / max(subject.run.row["bound"], 1e-300)
    ratios = np.nan_to_num(sizes, nan=np.inf, posinf=np.inf).reshape(-1, len(steps))
    level = min(subject.settings.training.divergence_factor**0.5, ratios.max() / 2)
    passed = np.where((ratios > level).any(1), (ratios > level).argmax(1), len(steps))
    order = np.lexsort((-ratios[np.arange(len(ratios)), passed.clip(max=len(steps) - 1)], passed))
    probe, column = np.divmod(order, values.shape[1])
    observations, known = latest(seen).numpy()[probe], known_of(subject.task.environment)
    is_numbered, has_actions = subject.task.states is not None, values.shape[1] > 1
    is_short = not is_numbered and observations.ndim == 2 and observations.shape[1] <= 64
    places = [
        Place(
            state=int(observations[rank]) + known.first_state if is_numbered else None,
            observation=observations[rank].astype(float).tolist() if is_short else None,
            action=int(column[rank]) + known.first_action if has_actions else None,
            step=int(steps[passed[index]]) if passed[index] < len(steps) else None,
            ratio=float(ratios[index, -1]),
        )
        for rank, index in enumerate(order)
    ]
    leading = max(1, round(LEADING_SHARE * len(order)))
    axes, region = _telling_axes(observations, leading) if is_short else ([], None)
    common = np.bincount(column[:leading])
    norms = _layer_norms(states)
    growth = Growth(
        level=float(level),
        places=places[:MOST_NAMED],
        region=region,
        action=int(common.argmax()) + known.first_action
        if has_actions and common.max() >= 0.9 * leading
        else None,
        untaken_share=float(np.mean(taken[probe] != column, where=np.arange(len(order)) < leading))
        if has_actions and taken is not None
        else None,
        layers=_layers(norms, steps),
        weight=_furthest_weight(states),
    )
    names = [name_of(place) for place in places]
    picture = Picture(steps, ratios[order], names, norms, observations if is_short else None, axes, leading)
    return Replayed(growth, picture, _has_every_action(subject, agents[0]))


def name_of(place: Place) -> str:
    parts = {"state": place.state, "action": place.action}
    return ", ".join(f"{word} {number}" for word, number in parts.items() if number is not None)


def _moments(subject: Subject) -> list[int]:
    first, last = subject.first_step, max(subject.crossed_at, subject.first_step)
    points, ratios = whole_curve(subject.run, "value_ratio")
    calm = points[(points < last) & (ratios <= 1.5)].max(initial=first)
    spread = np.concatenate([np.linspace(start, last, MOMENTS + 1) for start in (first, calm)])
    return np.unique(spread.round().astype(int)).tolist()


def _probes(subject: Subject, state: AgentState) -> tuple[Any, Array | None]:
    """Every state if they can be listed. Otherwise stored observations, with the actions taken there."""
    if (truth := subject.blueprint.run.monitor.truth) is not None:
        return truth.states, None
    steps = subject.blueprint.run.agent.sample(state, "probes", PROBES)
    if subject.task.states is not None and isinstance(steps.observation, torch.Tensor):
        return steps.observation.unique(), None
    return steps.observation, steps.action.numpy()


def _values(subject: Subject, state: AgentState, observations: Any) -> Array:
    return subject.blueprint.run.agent.values(state, observations).double().numpy()


def _telling_axes(observations: Array, leading: int) -> tuple[list[int], Region | None]:
    numbers = observations.astype(float)
    own, usual = numbers[:leading].mean(0), numbers.mean(0)
    gaps = np.abs(own - usual) / np.maximum(numbers.std(0), 1e-12)
    axes = np.argsort(-gaps, kind="stable").tolist()
    best = axes[0]
    return axes, Region(best, float(own[best]), float(usual[best])) if gaps[best] >= STANDS_OUT else None


@np.errstate(over="ignore")
def _layer_norms(states: list[AgentState]) -> dict[str, Array]:
    """A layer's weights and its bias count together."""
    squares: dict[str, Array] = defaultdict(lambda: np.zeros(len(states)))
    for moment, state in enumerate(states):
        for name, weights in learned_weights(state).items():
            squares[name.rpartition(".")[0] or name][moment] += np.square(weights.double().numpy()).sum()
    return {name: np.sqrt(np.where(np.isnan(sums), np.inf, sums)) for name, sums in squares.items()}


def _layers(norms: dict[str, Array], steps: Array) -> list[Layer]:
    """One that starts at zero cannot double, so it comes last."""
    ranked = []
    for name, own in norms.items():
        grown = own / own[0] if own[0] > 0 else np.zeros_like(own)
        moment = int((grown >= LAYER_GROWTH).argmax()) if grown.max() >= LAYER_GROWTH else None
        layer = Layer(name, None if moment is None else int(steps[moment]), float(own[0]), float(own[-1]))
        ranked.append(((len(steps), -grown[-1]) if moment is None else (moment, -grown[moment]), layer))
    return [layer for _, layer in sorted(ranked, key=lambda pair: pair[0])]


def _furthest_weight(states: list[AgentState]) -> str:
    first, *later = (learned_weights(state) for state in states)
    finite = [each for each in later if all(part.isfinite().all() for part in each.values())]
    moves = {name: (part.double() - first[name]).abs().numpy() for name, part in [first, *finite][-1].items()}
    name = max(moves, key=lambda name: moves[name].max())
    return f"{name}{[int(each) for each in np.unravel_index(moves[name].argmax(), moves[name].shape)]}"


def _has_every_action(subject: Subject, agent: PastAgent) -> bool:
    """Whether fixed data takes each action in each state that it bootstraps from."""
    model = subject.task.model
    if model is None or not subject.settings.offline:
        return False
    rows, known = agent.replay, known_of(subject.task.environment)
    is_taken = np.zeros((model.states, model.actions), bool)
    states, successors = (
        rows[name].reshape(-1).astype(int) - known.first_state for name in ("observation", "next_observation")
    )
    is_taken[states, rows["action"].reshape(-1).astype(int) - known.first_action] = True
    return bool(is_taken[successors[~rows["terminated"].astype(bool)]].all())
