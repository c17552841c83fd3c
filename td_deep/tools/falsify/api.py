"""`falsify` as a function, and what it returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from td_deep.assembly.loading import validated
from td_deep.core.errors import InputError
from td_deep.runner.options import Options
from td_deep.sweep.app import read_sweep
from td_deep.sweep.hydra_settings import job_environment
from td_deep.tools.falsify.limits import Limits

if TYPE_CHECKING:
    from td_deep.core.model import FiniteModel
    from td_deep.tools.falsify.search import Search

USUAL = {"problem": "file", "network": "linear", "data": "off_policy"}
SET_BY_THE_SEARCH = (
    "problem",
    "experiment",
    "dtype",
    "seed",
    "seeds",
    "episodes",
    "out",
    "grid",
    "follow_up",
)


@dataclass(frozen=True)
class Report:
    text: str
    tried: int  # problems
    closest: float  # how many times its level the nearest miss reached
    problem: "FiniteModel | None" = None
    files: tuple[Path, ...] = ()  # the problem first
    command: str | None = None  # that reproduces the divergence
    predicted: str = "unknown"  # theory's word on the problem
    cause: str | None = None  # as theory has it, such as "triad" or "sampling"
    unstable_for_td: float | None = None  # where none was found: plain TD(0)'s share of the random problems

    @property
    def found(self) -> bool:
        return self.problem is not None


def falsify(
    overrides: Sequence[str] = (),
    file: str | os.PathLike[str] | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    **limits: Any,
) -> Report:
    """Search for a small problem on which these settings diverge, and write it to `file` if one is named.

    The keywords are the fields of `Limits`, such as `seconds`, `seed` and `max_ratio`.
    """
    if isinstance(overrides, str):
        raise InputError("overrides: should be a list, such as ['rule=td', 'gamma=0.9']")
    limits = ({"seconds": None} if "problems" in limits else {}) | limits
    words, bounds = complete(overrides), validated(Limits, limits)
    sweep = read_sweep(["steps=null", *words], None if config_dir is None else Path(config_dir))
    if len(sweep.requests) > 1:
        raise InputError(f"{(*sweep.swept, 'grid')[0]}: falsify takes one condition, not a sweep")
    if sweep.options.dry_run:
        raise InputError("dry_run: a search has no plan to show")
    place = [] if config_dir is None else ["-cd", str(config_dir)]
    with job_environment(sweep.job):
        path = None if file is None else Path(file)
        return carry_out(
            prepare(sweep.requests[0].config, bounds, sweep.options, path), [*place, *words], path
        )


def complete(overrides: Sequence[str]) -> list[str]:
    keys = [word.lstrip("+~").partition("=")[0] for word in overrides]
    if taken := [key for key in keys if key.partition(".")[0] in SET_BY_THE_SEARCH or key == "replay.path"]:
        advice = "; its own seed is --seed" * taken[0].startswith("seed")
        raise InputError(f"{taken[0]}: the search sets this itself{advice}")
    return [*(f"{key}={choice}" for key, choice in USUAL.items() if key not in keys), *overrides]


def prepare(config: Mapping[str, Any], limits: Limits, options: Options, file: Path | None) -> "Search":
    """All bad input is found here, before anything trains."""
    from td_deep.runner.local import speaker
    from td_deep.tools.falsify import writing
    from td_deep.tools.falsify.search import Search

    if file is not None:
        writing.check_name(file)
    if options.device not in ("auto", "cpu"):
        raise InputError("device: a search runs on the CPU")
    if limits.seconds is None and limits.problems is None:
        raise InputError("seconds: a search needs a limit on its time or on its problems")
    return Search(
        {**config, "dtype": "float64", "episodes": None},
        limits,
        replace(options, device="cpu"),
        speaker(options).print,
    )


def carry_out(search: "Search", words: list[str], file: Path | None) -> Report:
    """`words` give the search's config on a command line."""
    from td_deep.tools.falsify import account, writing

    record = search.run()
    tried, finding = record.tried.total(), record.finding
    if finding is None:
        share = record.unstable_for_td / record.compared if record.compared else None
        return Report(account.nothing_found(search), tried, record.closest, unstable_for_td=share)
    written = writing.write_up(finding, search.judges[0].config, words, file)
    lines = [f"Found a counterexample after {tried:,} problems, in {record.seconds:.0f} s.", written.text]
    return Report("\n".join(lines), tried, record.closest, finding.problem.model(), *written[1:])
