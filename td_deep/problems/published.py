"""A Gymnasium environment's published table, which is the truth only if play bears it out."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from td_deep.core.errors import one_line
from td_deep.core.model import FiniteModel
from td_deep.problems.worlds import World

MAX_TABLE = 5 * 10**7  # entries of a transition table that exact theory takes on
LEAST_STEPS, MOST_STEPS, LONGEST_EPISODE = 10_000, 200_000, 500
FALSE_ALARM = 1e-9
START = (-1, -1)  # a reset is one more row of the table

# The chance of each (successor, reward, ending), by state and action.
Table = dict[tuple[int, int], dict[tuple[int, float, bool], float]]


class Unfit(Exception):
    """Why a table is not the truth."""


def publishes(world: World) -> bool:
    finite = bool(world.states) and world.discrete
    return finite and all(hasattr(world.env.unwrapped, name) for name in ("P", "initial_state_distrib"))


def true_model(world: World, other: World, time_limit: int | None) -> FiniteModel:
    """`other` is a copy that was made with another seed."""
    states, actions = world.states or 0, int(world.actions.n)
    if (states + 1) ** 2 * actions > MAX_TABLE:
        raise Unfit(f"it has more than {MAX_TABLE:,} entries")
    try:
        table = _table(world)
        if table != _table(other):
            raise Unfit("it differs from seed to seed")
        model = _model(table, states, actions, time_limit)
        _play(world, {row: table[row] for row in table if row == START or not model.terminal[row[0]]})
    except Unfit:
        raise
    except Exception as error:
        raise Unfit(f"it cannot be checked ({one_line(error)})") from error
    return model


def _table(world: World) -> Table:
    inner, table = world.env.unwrapped, {}
    if len(inner.P) != world.states or len(inner.P[0]) != world.actions.n:
        raise Unfit("its states and actions are not the environment's")
    for row in np.ndindex(len(inner.P), len(inner.P[0])):
        chances: Any = defaultdict(float)
        for chance, successor, reward, final in inner.P[row[0]][row[1]]:
            if chance > 0:
                chances[int(successor), float(reward), bool(final)] += chance
        table[row[0], row[1]] = dict(chances)
    starts = enumerate(inner.initial_state_distrib)
    return table | {START: {(state, 0.0, False): chance for state, chance in starts if chance > 0}}


def _model(table: Table, end: int, actions: int, time_limit: int | None) -> FiniteModel:
    """Gymnasium marks moves as final, not states; so one more state is added, for all endings."""
    (chances, paid), start = np.zeros((2, end + 1, actions, end + 1)), np.zeros(end + 1)
    for row, outcomes in table.items():
        for (successor, reward, final), chance in outcomes.items():
            if row == START:
                start[successor] = chance
            else:
                chances[*row, end if final else successor] += chance
                paid[*row, end if final else successor] += chance * reward
    reached = start > 0
    while (further := reached | chances[reached].any((0, 1))).sum() > reached.sum():
        reached = further
    # Holes, goals and the like are never stood on: their values are zero, and count in no error.
    terminal = [*np.flatnonzero(~reached), end]
    rewards = paid / np.where(chances > 0, chances, 1)
    return FiniteModel.build(chances, rewards, terminal=terminal, start=start, time_limit=time_limit)


def _play(world: World, table: Table) -> None:
    """Random play must show nothing that the table lacks, and its outcomes about as often as it says.

    Code that is not Gymnasium's own must also show every move of the table, since it may change just one.
    """
    generator, inner = np.random.default_rng(0), world.env.unwrapped
    seen: dict[tuple[int, int], Counter[Any]] = defaultdict(Counter)
    unseen = {
        (row, outcome): None for row in table for outcome in table[row] if world.foreign and row != START
    }

    def note(row: tuple[int, int], outcome: tuple[int, float, bool]) -> None:
        if outcome not in table.get(row, ()):
            what = "a reset" if row == START else f"action {row[1]} in state {row[0]}"
            raise Unfit(f"{what} gave state {outcome[0]} and reward {outcome[1]:g}, which it does not list")
        seen[row][outcome] += 1
        unseen.pop((row, outcome), None)

    def move(state: int, action: int) -> int | None:
        successor, reward, terminated, truncated = world.step(action)
        note((state, action), (int(successor), float(reward), terminated))
        return None if terminated or truncated else int(successor)

    world.reset(seed=0)
    state, age = None, 0
    for step in range(MOST_STEPS):
        if step >= LEAST_STEPS and not unseen:
            break
        if step >= LEAST_STEPS and hasattr(inner, "s"):  # go straight to what chance has not shown
            world.reset()
            (inner.s, action), _ = next(iter(unseen))
            move(inner.s, action)
            continue
        if state is None or age == LONGEST_EPISODE:
            state, age = int(world.reset()), 0
            note(START, (state, 0.0, False))
        state, age = move(state, int(world.sample_action(generator))), age + 1
    if unseen:
        raise Unfit(f"{MOST_STEPS:,} steps of play did not show all of its moves")
    _check_frequencies(table, seen)


def _check_frequencies(table: Table, seen: dict[tuple[int, int], Counter[Any]]) -> None:
    from scipy.special import chdtrc

    statistic, freedom = 0.0, 0
    for row, counts in seen.items():
        expected = {outcome: chance * counts.total() for outcome, chance in table[row].items()}
        statistic += sum((counts[outcome] - due) ** 2 / due for outcome, due in expected.items())
        freedom += len(expected) - 1
    if freedom and chdtrc(freedom, statistic) < FALSE_ALARM:
        raise Unfit("outcomes do not come as often as it says")
