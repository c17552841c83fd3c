"""A user's finite problem, from YAML, JSON or .npz."""

import difflib
import re
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array, FiniteModel
from td_deep.inputs.documents import MAX_BYTES, read_document, to_array
from td_deep.inputs.limits import MAX_ENTRIES, MAX_MAGNITUDE, check_size
from td_deep.inputs.reading import archive_members, read_member, reading

# The shapes that each key may have, in states, actions and features.
SHAPES = {
    "transitions": ("SAS", "SS"),
    "rewards": ("SA", "SAS"),
    "gamma": ("",),
    "features": ("SD",),
    "target_policy": ("SA",),
    "behavior_policy": ("SA",),
    "start": ("S",),
    "state_weights": ("S",),
    "initial_weights": ("D",),
    "initial_values": ("S",),
}
KEYS = (*SHAPES, "terminal")
DISTRIBUTIONS = ("transitions", "target_policy", "behavior_policy", "start")
# How far a sum of probabilities may be from 1. This admits 0.33 three times and 0.17 six times.
SLACK_PER_ENTRY, MAX_SLACK = 0.004, 0.021


def read_problem(path: str | Path) -> FiniteModel:
    with reading(path):
        return _build(_read_tables(Path(path).expanduser()))


def _read_tables(path: Path) -> dict[str, Array]:
    if path.suffix.lower() == ".npz":
        names = archive_members(path)
        return {
            key: read_member(path, name, MAX_ENTRIES) for key, name in zip(_keys(names), names, strict=True)
        }
    if path.suffix.lower() not in MAX_BYTES:
        raise InputError("a problem file's name ends in .yaml, .yml, .json or .npz")
    pairs = read_document(path)
    keys = _keys(name for name, _ in pairs)
    return {key: to_array(key, value) for key, (_, value) in zip(keys, pairs, strict=True)}


def _keys(names: Iterable[str]) -> list[str]:
    keys: list[str] = []
    for name in names:
        key = re.sub(r"[\s-]", "_", name.strip().lower())
        if key not in KEYS:
            close = difflib.get_close_matches(key[:100], KEYS, 1)
            hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(KEYS)}"
            raise InputError(f"unknown key {reprlib.repr(name)}; {hint}")
        if key in keys:
            raise InputError(f"the key '{key}' is given twice")
        keys.append(key)
    for key in ("transitions", "rewards"):
        if key not in keys:
            raise InputError(f"the key '{key}' is missing")
    return keys


def _build(tables: dict[str, Array]) -> FiniteModel:
    terminal = tables.pop("terminal", np.zeros(0))
    tables = {key: table.astype(np.float64) for key, table in tables.items()}
    _check_shapes(tables)
    for key, table in tables.items():
        _refuse(key, table, ~(np.abs(table) <= MAX_MAGNITUDE), f"is not a number within ±{MAX_MAGNITUDE:g}")
        if key in (*DISTRIBUTIONS, "state_weights", "gamma"):
            _refuse(key, table, table < 0, "is negative")
    ends = _endings(terminal, len(tables["transitions"]))
    settings: dict[str, Any] = {
        key: _normalized(key, table, ends) if key in DISTRIBUTIONS else table for key, table in tables.items()
    }
    if "gamma" in tables:
        _refuse("gamma", tables["gamma"], tables["gamma"] > 1, "is above 1")
        settings["gamma"] = float(tables["gamma"])
    if "state_weights" in tables and not tables["state_weights"][~ends].any():
        raise InputError("state_weights: every state that is not terminal has weight 0")
    model = FiniteModel.build(**settings, terminal=np.flatnonzero(ends))
    _refuse("start", model.start, (model.start > 0) & ends, "is the chance of starting in a terminal state")
    if model.behavior_policy is not None:
        never_tried = (model.behavior_policy == 0) & (model.target_policy > 0)
        _refuse(
            "behavior_policy",
            model.behavior_policy,
            never_tried,
            "for an action that the target policy takes",
        )
    return model


def _refuse(key: str, table: Array, bad: Array, cause: str) -> None:
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(f"{key}{''.join(f'[{i}]' for i in index)}: {table[index]:.6g} {cause}")


def _check_shapes(tables: dict[str, Array]) -> None:
    moves, features = tables["transitions"], tables.get("features")
    if moves.ndim < 2 or moves.size == 0:
        raise InputError(f"transitions: expected shape [S, A, S] or [S, S], but found {list(moves.shape)}")
    sizes = {"S": len(moves), "A": moves.shape[1] if moves.ndim == 3 else 1, "D": len(moves)}
    if features is not None:
        sizes["D"] = max(features.shape[1], 1) if features.ndim > 1 else 1
    check_size("too large", sizes["S"], sizes["A"], sizes["D"])
    for key, forms in (SHAPES | ({"rewards": ("S", "SS")} if moves.ndim == 2 else {})).items():
        allowed = {", ".join(form): [sizes[letter] for letter in form] for form in forms}
        if key in tables and (found := list(tables[key].shape)) not in allowed.values():
            expected = " or ".join(
                f"[{form}] = {shape}" if form else "one number" for form, shape in allowed.items()
            )
            raise InputError(f"{key}: expected {expected}, but found shape {found}")


def _endings(terminal: Array, states: int) -> Array:
    if terminal.ndim > 1 or terminal.dtype == bool or len(np.unique(terminal)) < terminal.size:
        raise InputError(
            "terminal: expected the numbers of the terminal states, each once, not a flag per state"
        )
    _refuse(
        "terminal", terminal, ~np.isin(terminal, np.arange(states)), f"is not a state from 0 to {states - 1}"
    )
    if terminal.size == states:
        raise InputError("terminal: every state is terminal")
    return np.isin(np.arange(states), terminal)


def _normalized(key: str, table: Array, ends: Array) -> Array:
    if key != "start":
        table[ends] = 1 / table.shape[-1]  # a terminal state's rows are never used
    sums = table.sum(-1)
    slack = np.minimum(SLACK_PER_ENTRY * np.count_nonzero(table, axis=-1), MAX_SLACK)
    _refuse(key, sums, np.abs(sums - 1) > slack, "is what these probabilities sum to, not 1")
    return table / sums[..., None]
