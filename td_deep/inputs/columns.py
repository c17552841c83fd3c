"""Which column, or array, of a dataset holds what."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from td_deep.core.errors import InputError
from td_deep.core.model import Array

Named = Mapping[str, str | Sequence[str] | None]  # the setting replay.columns

SYNONYMS = {
    "action": ("actions", "act", "action_id", "a"),
    "reward": ("rewards", "rew", "r"),
    "terminated": ("terminal", "terminals", "termination", "terminations", "is_terminal", "is_terminated"),
    "truncated": ("truncation", "truncations", "timeout", "timeouts", "is_truncated", "cutoff"),
    "done": ("dones", "is_done", "episode_terminals"),
    "first": ("is_first", "episode_start", "episode_starts"),
    "episode": ("episodes", "episode_id", "episode_index", "ep", "trajectory", "trajectory_id", "traj_id"),
    "step": ("timestep", "step_id", "step_index", "frame_index"),
    "time": ("t", "timestamp"),
    "probability": (
        *("probabilities", "prob", "action_probability", "action_prob", "behavior_prob"),
        *("propensity", "propensity_score", "pscore"),
    ),
}
SETTINGS = (*SYNONYMS, "last", "observation", "next_observation", "ignore")
FLAGS = ("terminated", "truncated", "done", "first", "last")
OBSERVATION = re.compile(r"(obs|observations?|states?)([\W_].*|\d*)|s_?\d*", re.IGNORECASE)
ACTION_PART = re.compile(r"(actions?|act|a)\d+")
# A column that no role takes, but that has one of these words in its name, stops the run with a question.
LOOKS_LIKE = {
    "last": r"last",
    "terminated": r"(not)?dones?|term|termin\w+|final|ends?|ended|(game)?over|finished|absorbing|masks?|"
    r"discounts?",
    "truncated": r"trunc\w*|timeouts?|timelimit|limit|cut|cutoffs?|censored",
    "probability": r"prob\w*|propensit\w+|pscores?|logp|logprobs?|ips|importance",
    "episode": r"episodes?|eps|traj\w*|sessions?|rollouts?|env|worker|user|run",
    "step": r"(time)?steps?|order|seq|sequence|turn|tick|frame",
    "time": r"timestamps?|date|datetime",
}
NOT_THAT = re.compile(r"^(infos|metadata)/|returns?|rewards?|length|left|remaining|size|problem")


class ColumnLayout(NamedTuple):
    """Names as the file spells them."""

    roles: dict[str, str]  # of the columns that hold one number per row
    actions: list[str]
    observations: list[str]
    next_observations: list[str]  # empty where the file has none
    outright: frozenset[str] = frozenset()  # the roles that the user named
    unused: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        used = [*self.roles.values(), *self.actions, *self.observations, *self.next_observations]
        return list(dict.fromkeys(used))


class Recording(NamedTuple):
    """A file's numbers, not yet checked."""

    layout: ColumnLayout
    columns: dict[str, Array]  # by the file's names; NaN where a cell is empty
    rows: Array | None = None  # as a spreadsheet numbers them; None counts from 0
    states: int | None = None  # where the file declares its observations to be states' numbers
    action_space: int | tuple[Array, Array] | None = None  # a declared count, or lowest and highest values


class Known(NamedTuple):
    """What the problem that is named beside a dataset says of its rows."""

    time_limit: int | None = None
    first_state: int = 0  # the number of what is state 0 in td_deep
    first_action: int = 0
    input_names: tuple[str, ...] = ()  # of a Dict observation's parts, in order


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


ROLES = {_key(name): role for role, synonyms in SYNONYMS.items() for name in (role, *synonyms)}


def _listed(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def is_reward(name: str, named: Named) -> bool:
    wanted = _listed(named.get("reward"))
    return _key(name) in map(_key, wanted) if wanted else ROLES.get(_key(name)) == "reward"


def familiarity(names: Sequence[str], named: Named) -> int:
    """How much these cells look like a header."""
    wanted = {_key(name) for value in named.values() for name in _listed(value)}
    return len({ROLES.get(key, key) for key in map(_key, names) if key in ROLES or key in wanted})


def find_layout(names: Sequence[str], named: Named) -> ColumnLayout:
    """What `named` does not say outright is told from the columns' names."""
    if not names:
        raise InputError("the file is empty")
    given = _resolved(names, named)
    taken = {name for listed in given.values() for name in listed}
    free = [name for name in names if _key(name) and name not in taken]
    paired = {_key(name).replace("next", "", 1) for name in free if "next" in _key(name)}
    others: dict[str, str] = {}
    roles: dict[str, str] = {}
    for name in free:
        key = _key(name)
        # An order with a next_ partner is part of the observation.
        role = None if ROLES.get(key) in ("step", "time", "first") and key in paired else ROLES.get(key)
        found, slot = (others, key) if role is None or role in given else (roles, role)
        if slot in found:
            raise InputError(
                f"the columns {found[slot]!r} and {name!r} mean the same; keep one, or set "
                f"{_setting('ignore', [name])}"
            )
        found[slot] = name
    roles |= {role: listed[0] for role, listed in given.items() if role in (*SYNONYMS, "last")}
    actions = given.get("action") or _listed(roles.get("action"))
    actions = actions or [others[key] for key in _by_number(list(filter(ACTION_PART.fullmatch, others)))]
    roles.pop("action", None)
    others = {key: name for key, name in others.items() if name not in actions}
    if "observation" in given:
        seen = given["observation"], given.get("next_observation") or _partners(given["observation"], others)
    else:
        now, later = _observations(others)
        seen = now, given.get("next_observation", later)
    layout = ColumnLayout(roles, actions, *seen, frozenset(given))
    layout = layout._replace(unused=tuple(name for name in others.values() if name not in layout.names))
    _check(layout, names)
    return layout


def in_order_of(input_names: Sequence[str], layout: ColumnLayout) -> ColumnLayout:
    """Where each observation column bears the name of a part, whatever their order in the file."""

    def part_of(name: str) -> int:
        fitting = [part for part in input_names if _key(name).endswith(_key(part))]
        return input_names.index(max(fitting, key=len)) if fitting else -1

    parts = list(map(part_of, layout.observations))
    if sorted(parts) != list(range(len(input_names))) or "observation" in layout.outright:
        return layout
    now, later = (
        [name for _, name in sorted(zip(parts, names, strict=False))]
        for names in (layout.observations, layout.next_observations)
    )
    return layout._replace(observations=now, next_observations=later)


def _resolved(names: Sequence[str], named: Named) -> dict[str, list[str]]:
    spelled = {_key(name): name for name in names} | {name: name for name in names}
    given = {}
    for role, value in named.items():
        if role not in SETTINGS:
            raise InputError(f"replay.columns.{role}: no such role; there are {', '.join(SETTINGS)}")
        wanted = _listed(value)
        if absent := [name for name in wanted if name not in spelled and _key(name) not in spelled]:
            raise InputError(f"replay.columns.{role}: no column {absent[0]!r}; found {_quoted(names)}")
        if len(wanted) > 1 and role not in ("action", "observation", "next_observation", "ignore"):
            raise InputError(f"replay.columns.{role}: takes one column")
        if wanted:
            given[role] = [spelled.get(name) or spelled[_key(name)] for name in wanted]
    return given


def _partners(observations: list[str], others: dict[str, str]) -> list[str]:
    later = {key.replace("next", "", 1): name for key, name in others.items() if "next" in key}
    return [later[key] for key in map(_key, observations) if key in later]


def _by_number(keys: list[str]) -> list[str]:
    """obs_2 before obs_10; other names keep the file's order."""
    numbered = all(re.fullmatch(r"\D+\d{1,9}", key) for key in keys)
    alike = numbered and len({key.rstrip("0123456789") for key in keys}) == 1
    return sorted(keys, key=lambda key: (len(key), key)) if alike else keys


def _observations(names: dict[str, str]) -> tuple[list[str], list[str]]:
    """Columns that are named as observations, and any column that has a partner with 'next' in its name."""
    partners: dict[str, str] = {}
    for key, name in names.items():
        base = key.replace("next", "", 1)
        if base != key and base in names:
            if partners.setdefault(base, name) != name:
                raise InputError(f"the columns {partners[base]!r} and {name!r} mean the same; keep one")
        elif (key.startswith("next") or key.endswith("next")) and not (
            base in ROLES or ACTION_PART.fullmatch(base)
        ):
            raise InputError(f"the column {name!r} has no partner of the same name without 'next'")
    later = set(partners.values())
    keys = _by_number(
        [
            key
            for key, name in names.items()
            if key in partners or (OBSERVATION.fullmatch(name.strip()) and name not in later)
        ]
    )
    if partners and (alone := [names[key] for key in keys if key not in partners]):
        raise InputError(
            f"the column {'next_' + alone[0]!r} is missing, though others have their next_ column"
        )
    return [names[key] for key in keys], [partners[key] for key in keys if partners]


def _check(layout: ColumnLayout, names: Sequence[str]) -> None:
    roles, unused = layout.roles, {_key(name): name for name in layout.unused}
    for role in SYNONYMS:
        missing = role not in roles and not (role == "action" and layout.actions)
        if missing and (close := difflib.get_close_matches(role, unused, 1, cutoff=0.85)):
            raise InputError(_question({unused[close[0]]: role}))
    if "reward" not in roles:
        raise InputError(
            f"the column 'reward' is missing; found {_quoted(names)}; set {_setting('reward', 'NAME')}"
        )
    if "terminated" not in roles and not {"done", "truncated"} <= roles.keys():
        if "done" in roles:
            raise InputError(
                f"the column {roles['done']!r} may mark true endings or cutoffs: if all are true endings, "
                f"set {_setting('terminated', roles['done'])}; or mark the cutoffs in a 'truncated' column"
            )
        raise InputError(
            "the column 'terminated' is missing: it is 1 where an episode truly ends, and otherwise 0; "
            f"if it has another name, set {_setting('terminated', 'NAME')}"
        )
    guessed = {_key(name) for role, name in roles.items() if role not in layout.outright}
    if {"terminal", "done"} <= guessed and "truncated" not in roles:
        name = roles["terminated"]
        raise InputError(
            f"does {name!r} mark true endings, or the step limit as in SCOPE-RL? "
            f"Set {_setting('terminated', name)} or {_setting('truncated', name)}"
        )
    if not layout.observations:
        raise InputError(
            "no observation columns: name them obs_* or state_*, give each a partner, such as inventory and "
            f"next_inventory, or set {_setting('observation', ['NAME', 'NAME'])}"
        )
    if len(layout.next_observations) not in (0, len(layout.observations)):
        raise InputError("replay.columns.next_observation: needs one column for each of the observation's")
    if doubts := {name: like for name in layout.unused if (like := _looks_like(name))}:
        raise InputError(_question(doubts))


def _looks_like(name: str) -> str | None:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if NOT_THAT.search(name.lower()) or "next" in words:
        return None
    return next(
        (role for role, form in LOOKS_LIKE.items() if any(re.fullmatch(form, w) for w in words)), None
    )


def _question(doubts: dict[str, str]) -> str:
    name, role = next(iter(doubts.items()))
    meaning = " (as in RLDS, a row with only the final observation; else 'done')" * (role == "last")
    return (
        f"is the column {name!r} meant to be {role!r}{meaning}? Set {_setting(role, name)}, "
        f"or {_setting('ignore', list(doubts))}"
    )


def _setting(role: str, value: str | list[str]) -> str:
    """As it is typed in a shell."""
    names = [name if re.fullmatch(r"[A-Za-z_][\w/]*", name) else f'"{name}"' for name in _listed(value)]
    text = f"+replay.columns.{role}=" + (names[0] if isinstance(value, str) else f"[{','.join(names)}]")
    return text if re.fullmatch(r"[\w+.=/]+", text) else f"'{text}'"


def _quoted(names: Sequence[str]) -> str:
    return f"{', '.join(map(repr, names)):.200}"
