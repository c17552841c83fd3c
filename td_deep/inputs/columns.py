"""Which column, or array, of a dataset holds what."""

import difflib
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from td_deep.core.errors import InputError
from td_deep.core.model import Array

log = logging.getLogger(__name__)

SYNONYMS = {
    "action": ("actions", "act", "action_id", "a"),
    "reward": ("rewards", "rew", "r"),
    "terminated": ("terminal", "terminals", "termination", "terminations", "is_terminal", "is_terminated"),
    "truncated": ("truncation", "truncations", "timeout", "timeouts", "is_truncated", "cutoff"),
    "done": ("dones", "is_done"),
    "episode": ("episodes", "episode_id", "episode_index", "ep", "trajectory", "trajectory_id", "traj_id"),
    "probability": (
        "probabilities",
        "prob",
        "action_probability",
        "action_prob",
        "behavior_prob",
        "propensity",
    ),
}
OBSERVATION = re.compile(r"(obs|observations?|states?)([\W_].*|\d*)|s_?\d*", re.IGNORECASE)


class Layout(NamedTuple):
    """Names as the file spells them."""

    roles: dict[str, str]
    observations: list[str]
    next_observations: list[str]  # empty where the file has none

    @property
    def names(self) -> list[str]:
        return [*self.roles.values(), *self.observations, *self.next_observations]


class Recording(NamedTuple):
    """A file's numbers, not yet checked."""

    layout: Layout
    columns: dict[str, Array]  # by the file's names; NaN where a cell is empty
    rows: Array | None = None  # as a spreadsheet numbers them; None counts from 0


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


ROLES = {_key(name): role for role, synonyms in SYNONYMS.items() for name in (role, *synonyms)}


def familiarity(names: Sequence[str]) -> int:
    """How much these cells look like a header."""
    return len({ROLES[key] for key in map(_key, names) if key in ROLES})


def find_layout(names: Sequence[str]) -> Layout:
    if not names:
        raise InputError("the file is empty")
    others: dict[str, str] = {}
    roles: dict[str, str] = {}
    for name in filter(_key, names):
        key = _key(name)
        found, slot = (roles, ROLES[key]) if key in ROLES else (others, key)
        if slot in found:
            raise InputError(f"the columns {found[slot]!r} and {name!r} mean the same; keep one")
        found[slot] = name
    layout = Layout(roles, *_observations(others))
    used = set(layout.names)
    unused = {key: name for key, name in others.items() if name not in used}
    _check_roles(roles, unused, names)
    if not layout.observations:
        raise InputError(
            "no observation columns: name them obs_* or state_*, or give each a partner, such as "
            "inventory and next_inventory"
        )
    if unused:
        log.warning("Dataset columns left unused: %.300s", ", ".join(map(repr, unused.values())))
    return layout


def _observations(names: dict[str, str]) -> tuple[list[str], list[str]]:
    """Columns that are named as observations, and any column that has a partner with 'next' in its name."""
    partners: dict[str, str] = {}
    for key, name in names.items():
        base = key.replace("next", "", 1)
        if base != key and base in names:
            if partners.setdefault(base, name) != name:
                raise InputError(f"the columns {partners[base]!r} and {name!r} mean the same; keep one")
        elif (key.startswith("next") or key.endswith("next")) and base not in ROLES:
            raise InputError(f"the column {name!r} has no partner of the same name without 'next'")
    later = set(partners.values())
    keys = [
        key
        for key, name in names.items()
        if key in partners or (OBSERVATION.fullmatch(name.strip()) and name not in later)
    ]
    if (
        all(re.fullmatch(r"\D+\d{1,9}", key) for key in keys)
        and len({key.rstrip("0123456789") for key in keys}) == 1
    ):
        keys.sort(key=lambda key: (len(key), key))  # obs_2 before obs_10
    if partners and (alone := [names[key] for key in keys if key not in partners]):
        raise InputError(
            f"the column {'next_' + alone[0]!r} is missing, though others have their next_ column"
        )
    return [names[key] for key in keys], [partners[key] for key in keys if partners]


def _check_roles(roles: dict[str, str], unused: dict[str, str], names: Sequence[str]) -> None:
    for role in SYNONYMS.keys() - roles.keys():
        if close := difflib.get_close_matches(role, unused, 1, cutoff=0.85):
            raise InputError(f"is the column {unused[close[0]]!r} meant to be {role!r}? Rename it either way")
    if "reward" not in roles:
        raise InputError(f"the column 'reward' is missing; found {', '.join(map(repr, names)):.200}")
    if "terminated" in roles or {"done", "truncated"} <= roles.keys():
        return
    if "done" in roles:
        raise InputError(
            f"the column {roles['done']!r} may mark true endings or cutoffs: rename it 'terminated' if all "
            "are true endings, or add a 'truncated' column that marks the cutoffs"
        )
    raise InputError(
        "the column 'terminated' is missing: it is 1 where an episode truly ends, and otherwise 0"
    )
