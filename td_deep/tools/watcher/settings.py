"""What a user says about a loop, checked, and the condition that its runs are stored under."""

import json
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from td_deep.assembly.identity import digest
from td_deep.core.errors import InputError
from td_deep.results.curves import RESERVED
from td_deep.results.records import Condition

NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)
# Keys of a config that mean something to the folder or its views.
_TAKEN = {
    *("watched", "variant", "problem", "gamma", "n_steps", "divergence_factor", "horizon", "max_reward"),
    *("value_bound", "bonus", "name", "parent", "diagnostics", "episodes", *RESERVED),
}


def require_number(key: str, value: Any, low: float, high: float = math.inf, above: bool = False) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and low <= value <= high and (value > low or not above)):
        span = f"{'above' if above else 'from'} {low:g}" + f" to {high:g}" * (high < math.inf)
        raise InputError(f"{key}: should be a number {span}, not {shown(value)}")
    return float(value)


def require_count(key: str, value: Any, low: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not low <= int(value) < 2**63:
        raise InputError(f"{key}: should be a whole number from {low}, not {shown(value)}")
    return int(value)


def shown(value: Any) -> str:
    return " ".join(repr(value).split())[:80]


@dataclass(frozen=True)
class Discounting:
    """All that the bound on a loop's values is made from, beside the rewards that it meets."""

    gamma: float
    n_steps: int
    divergence_factor: float
    horizon: float | None
    max_reward: float | None
    value_bound: float | None
    bonus: float

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "gamma": require_number("gamma", self.gamma, 0, 1),
            "n_steps": require_count("n_steps", self.n_steps, 1),
            "divergence_factor": require_number("divergence_factor", self.divergence_factor, 1, above=True),
            "bonus": require_number("bonus", self.bonus, 0),
        }
        for key in ("horizon", "max_reward", "value_bound"):
            if (value := getattr(self, key)) is not None:
                checked[key] = require_number(key, value, 0, above=True)
        vars(self).update(checked)  # as plain numbers, which JSON can hold
        if self.gamma == 1 and self.horizon is None and self.value_bound is None:
            raise InputError("gamma: at 1, rewards put no bound on values; give horizon or value_bound too")

    @property
    def discount(self) -> float:
        """Of the value in a target."""
        return self.gamma**self.n_steps

    def allowed(self, reward: float) -> float:
        """The largest |value| that is right, where `reward` is the largest met in a target."""
        if self.value_bound is not None:
            return max(self.value_bound, reward) + self.bonus
        steps = self.horizon or 1 / (1 - self.gamma)
        summed = sum(self.gamma**k for k in range(self.n_steps))  # an n-step reward holds so many
        return max(steps * max(reward / summed, self.max_reward or 0), reward) + self.bonus


def condition_of(name: Any, problem: Any, discounting: Discounting, settings: Any) -> Condition:
    for key, text in (("name", name), ("problem", problem)):
        if not (isinstance(text, str) and text.strip()) and (key, text) != ("name", None):
            raise InputError(f"{key}: should be some text, not {shown(text)}")
    if not isinstance(settings, Mapping):
        raise InputError(f"settings: should be a dict, such as {{'lr': 0.001}}, not {shown(settings)}")
    own = {key: _plain(key, value) for key, value in settings.items()}
    config = {"watched": True, "variant": name, "problem": problem, **vars(discounting), "steps": None, **own}
    return Condition(digest("c", config), config)


def _plain(key: Any, value: Any) -> Any:
    if not (isinstance(key, str) and NAME.fullmatch(key)):
        raise InputError(f"settings: a name must be letters, digits and underscores, not {shown(key)}")
    if key in _TAKEN:
        raise InputError(f"settings: {key} is one of td_deep's own names; give the setting another")
    try:
        if not isinstance(value, Mapping):
            return json.loads(json.dumps(value, allow_nan=False, default=lambda each: each.item()))
    except (AttributeError, TypeError, ValueError, RuntimeError):
        pass
    raise InputError(f"settings: {key} should be a finite number, text, or a list, not {shown(value)}")
