"""Single changes to an unstable method, each tried by computing its stability."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from td_deep.core.model import FiniteModel
from td_deep.exact.method import Method
from td_deep.exact.stability import predict

MAX_SEARCHED_WEIGHTS = 200  # each trial is cubic in the weights, and a search takes dozens
TOWARD_ONE = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1.0)


@dataclass(frozen=True)
class Remedy:
    change: str  # in words
    overrides: str | None  # to type; None if no setting that was tried is stable
    threshold: float | None = None  # where stability begins


def searches_thresholds(model: FiniteModel, method: Method) -> bool:
    return (model.states if method.tabular else model.features.shape[1]) <= MAX_SEARCHED_WEIGHTS


def remedies(model: FiniteModel, method: Method) -> list[Remedy]:
    def switch(change: str, overrides: str, changed: Method) -> Remedy:
        return Remedy(change, overrides if predict(model, changed).stable else None)

    def search(change: str, prefix: str, base: Method, field: str, ladder: Iterable[float]) -> Remedy:
        def stable(value: Any) -> bool:
            return predict(model, replace(base, **{field: value})).stable

        found = _search(stable, ladder)
        return Remedy(change, f"{prefix}={found[0]}", found[1]) if found else Remedy(change, None)

    td = replace(method, family="td", n=1, lam=1.0, secondary_ratio=1.0, regularization=0.0)
    found = []
    if not method.vanishing:
        steps = [method.lr * 0.25**k for k in range(40)]
        found.append(search("a smaller step size", "optimizer.lr", method, "lr", steps))
    if searches_thresholds(model, method):
        gammas = [method.gamma, *(g for g in (*TOWARD_ONE[::-1], 0.0) if g < method.gamma)]
        n_step = method.family == "td" and method.lam == 1 and method.n is not None
        lengths = _doubling(method.n if n_step and method.n else 1, 1_000)
        ridges = [method.ridge, *(10.0**k for k in range(-6, 4) if 10.0**k > method.ridge)]
        found += [
            search("a lower discount", "gamma", method, "gamma", gammas),
            search("n-step returns", "rule.n" if n_step else "rule=td rule.n", td, "n", lengths),
            search("λ-returns", "rule=td_lambda rule.lam", replace(td, n=None), "lam", (0.0, *TOWARD_ONE)),
            search("ridge", "optimizer.ridge", method, "ridge", ridges),
        ]
        if method.family in ("td", "emphatic"):
            hard, periods = replace(method, tau=1.0), _doubling(method.period, 1_000_000)
            found.append(search("a slower target", "target=hard target.period", hard, "period", periods))
        if method.has_secondary:
            ratios = [method.secondary_ratio * 2.0**k for k in range(20)]
            change = "a faster second vector"
            found.append(search(change, "rule.secondary_ratio", method, "secondary_ratio", ratios))
    if method.off_policy:
        found.append(switch("on-policy data", "data=on_policy", replace(method, off_policy=False)))
    if not method.tabular:
        found.append(switch("a table", "network=tabular", replace(method, tabular=True)))
    found.append(switch("Monte Carlo", "rule=mc", replace(td, n=None)))
    if method.family != "emphatic":
        found.append(switch("emphatic TD", "rule=emphatic", replace(td, family="emphatic", n=None, lam=0.0)))
    if method.family != "tdc":
        overrides = "rule=tdc target=none" if method.has_target else "rule=tdc"
        found.append(switch("TDC", overrides, replace(td, family="tdc", period=1, tau=1.0)))
    return found


def _doubling(first: int, last: int) -> list[int]:
    return [*(first << k for k in range(last.bit_length()) if first << k < last), last]


def _search(stable: Callable[[Any], bool], ladder: Iterable[Any]) -> tuple[float, float | None] | None:
    """Climb to the first stable rung and bisect back. Gives a stable value to type, and the threshold."""
    bad = None
    for rung in ladder:
        if stable(rung):
            break
        bad = rung
    else:
        return None
    if bad is None:
        return rung, None
    good = rung
    for _ in range(30):
        middle = (good + bad) // 2 if isinstance(rung, int) else (good + bad) / 2
        if middle in (good, bad):
            return good, good
        good, bad = (middle, bad) if stable(middle) else (good, middle)
    return _rounded(stable, good, bad), good


def _rounded(stable: Callable[[float], bool], good: float, bad: float) -> float:
    """A short number on the stable side, clear of the threshold itself."""
    for digits in range(2, 9) if good else ():
        unit = 10.0 ** (math.floor(math.log10(good)) + 1 - digits)
        value = float(f"{good + math.copysign(0.55 * unit, good - bad):.{digits}g}")
        if (value > 1) == (good > 1) and stable(value):  # γ and λ may not pass 1
            return value
    return good
