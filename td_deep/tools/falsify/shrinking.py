"""Make a counterexample smaller, and then its numbers round, for as long as it still diverges."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from td_deep.core.model import Array
from td_deep.tools.falsify.judge import BATCH, FAR, Judge
from td_deep.tools.falsify.problems import Family, Small, step_divisor

MOST_SCREENS = 40
CHANCES = ("transitions", "target_policy", "behavior_policy", "state_weights")
GRIDS = (1, 2, 10, 100)  # chances become multiples of one over these


def complexity(problem: Small) -> tuple[float, ...]:
    """States and features count first, then whether features are long, and then how much there is to read."""
    numbers = np.concatenate([table.ravel() for table in problem.tables.values()])
    characters = sum(len(f"{number:.6g}") + 1 for number in numbers[numbers != 0])
    divisor = step_divisor(problem.length)
    return *problem.size, divisor, bool(problem.rewards.any()), characters, np.abs(problem.features).sum()


def shrink(problem: Small, judge: Judge, random: np.random.Generator | None) -> list[Small]:
    """Ever simpler problems that pass the screen, from this one on.

    With no generator it stays close: it draws no fresh problems, and lets no feature grow.
    """
    largest = np.inf if random else np.abs(problem.features).max() + 0.05
    chain, tried, screens = [problem], set(), 0
    searched = None
    while screens < MOST_SCREENS:
        current, candidates = chain[-1], list(_simpler(chain[-1], judge.family))
        candidates = [each for each in candidates if np.abs(each.features).max() <= largest]
        if random and current.size != searched:
            searched = current.size
            candidates += _smaller_by_chance(current, judge, random)
        bar = complexity(current)
        fresh = {
            _key(each): (measure, each)
            for each in candidates
            if judge.family.admits(each) and (measure := complexity(each)) < bar and _key(each) not in tried
        }
        waiting = [each for _, each in sorted(fresh.values(), key=lambda pair: pair[0])]
        while waiting and chain[-1] is current and screens < MOST_SCREENS:
            batch, waiting, screens = waiting[: judge.capacity], waiting[judge.capacity :], screens + 1
            passed = judge.screen(batch)[0]
            tried |= {_key(each) for each in itertools.compress(batch, ~passed)}
            chain += list(itertools.compress(batch, passed))[:1]
        if chain[-1] is current:
            break
    return chain


def tidied(problem: Small, family: Family) -> Small:
    """With two decimals, if the family admits that."""
    tables: dict[str, Any] = {
        name: _on_grid(table, 100)
        if name in CHANCES
        else _two_decimals(table, 1 if name == "features" else family.scale)
        for name, table in problem.tables.items()
    }
    return tidy if family.admits(tidy := replace(problem, **tables)) else problem


def _two_decimals(table: Array, unit: float) -> Array:
    return unit * (table / unit).round(2)


def _key(problem: Small) -> bytes:
    return b"|".join((table + 0.0).tobytes() for table in problem.tables.values())


def _smaller_by_chance(problem: Small, judge: Judge, random: np.random.Generator) -> list[Small]:
    """Removing parts can get stuck where a fresh search among smaller problems does not."""
    states, features = min(problem.size[0], judge.frame[0]), min(problem.size[2], judge.frame[2])
    sizes = [size for size in ((states - 1, features), (states, features - 1), (2, 1)) if min(size) > 0]
    sizes = [size for size in sizes if size < (states, features)]
    if not sizes:
        return []
    family, genes = judge.family, random.random((BATCH, judge.family.genes))
    drawn = [family.decode(row, *size) for row, size in zip(genes, itertools.cycle(sizes))]
    return sorted(itertools.compress(drawn, judge.glance(drawn) >= FAR), key=complexity)[:16]


def _simpler(problem: Small, family: Family) -> Iterator[Small]:
    states, _, features = problem.size
    for each in (problem, replace(problem, rewards=0 * problem.rewards)):
        smaller = [
            *(
                _without_state(each, *pair)
                for pair in itertools.permutations(range(states + 1), 2)
                if states > max(pair[0], 1)
            ),
            *(_projected(each, np.delete(np.eye(features), d, 1)) for d in range(features) if features > 1),
            *(_projected(each, row[:, None]) for row in np.linalg.svd(each.features)[2] if features > 1),
        ]
        for changed in (each, *smaller, *_rounder(each, family.scale)):
            yield replace(changed, features=family.normalized(changed.features))


def _without_state(problem: Small, state: int, heir: int) -> Small:
    """Moves that led to it lead to its heir, which may be the ending."""
    moves = problem.transitions.copy()
    moves[..., heir] += moves[..., state]
    tables: dict[str, Any] = problem.tables | {"transitions": np.delete(moves, state, -1)}
    tables = {name: np.delete(table, state, 0) for name, table in tables.items() if name != "initial_weights"}
    if "state_weights" in tables:
        tables["state_weights"] = _shares(tables["state_weights"])
    return replace(problem, **tables)


def _projected(problem: Small, directions: Array) -> Small:
    size = np.linalg.norm(problem.initial_weights)
    features = problem.features @ directions
    features = features * np.abs(problem.features).max() / max(np.abs(features).max(), 1e-12)
    return replace(problem, features=features, initial_weights=np.full(directions.shape[1], size))


def _rounder(problem: Small, scale: float) -> Iterator[Small]:
    """Every table at once, each table, and each row."""
    options: dict[str, list[Array]] = {}
    for name, table in problem.tables.items():
        if name in CHANCES:
            options[name] = [_on_grid(table, grid) for grid in GRIDS]
            options[name].append(_on_grid(np.ones_like(table) * (name != "transitions") + 1e-9 * table, 100))
        elif name == "features":
            largest = table.flat[np.abs(table).argmax()]
            options[name] = [
                unit * np.round(table / largest * top, digits)
                for unit in _units(abs(largest))
                for top, digits in ((2, 0), (3, 0), (1, 1), (1, 2), (1, 0))
            ]
        else:
            units = table / (np.abs(table).max() or 1)
            plain = np.ones_like(table) if name == "initial_weights" else np.zeros_like(table)
            options[name] = [
                scale * each for each in (plain, units.round(), units.round(1), units.round(2), -plain)
            ]
    for picks in itertools.product(range(len(GRIDS)), range(len(options["features"])), range(2)):
        chosen: dict[str, Any] = {
            name: tables[picks[0] if name in CHANCES else picks[1] if name == "features" else picks[2]]
            for name, tables in options.items()
        }
        yield replace(problem, **chosen)
    for name, tables in options.items():
        table = problem.tables[name]
        for rounded in tables:
            yield replace(problem, **{name: rounded})
            for row in np.ndindex(
                table.shape[:-1] if name in CHANCES else table.shape * (name != "features")
            ):
                mixed = table.copy()
                mixed[row] = rounded[row]
                yield replace(problem, **{name: mixed})
    for entry in np.ndindex(problem.features.shape):
        for value in {0.0, 1.0, *(np.round(problem.features[entry], digits) for digits in (0, 1))}:
            mixed = problem.features.copy()
            mixed[entry] = value
            yield replace(problem, features=mixed)


def _units(largest: float) -> list[float]:
    """1, and the powers of ten next to the largest feature, which a penalty may keep from being 1."""
    power = round(np.log10(largest or 1))
    return list(dict.fromkeys([1.0, 10.0 ** max(power - 1, min(power, 0)), 10.0**power]))


def _shares(weights: Array) -> Array:
    with np.errstate(invalid="ignore"):  # no weight at all makes a problem that is not admitted
        return weights / weights.sum(-1, keepdims=True)


def _on_grid(chances: Array, grid: int) -> Array:
    """The largest remainders are rounded up, so that each row still sums to 1."""
    scaled = _shares(chances) * grid
    whole = np.floor(scaled + 1e-9)
    ranks = np.argsort(np.argsort(whole - scaled, axis=-1, kind="stable"), axis=-1)
    return (whole + (ranks < grid - whole.sum(-1, keepdims=True))) / grid
