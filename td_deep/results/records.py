"""What training hands to the results folder."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from td_deep.core.model import Array
from td_deep.metrics.catalog import FORECAST, IN_EVERY_ROW

# What the values did within `steps`, and what they may do later.
BLEW_UP = ("came_back", "out_of_range")
OUTCOMES = ("in_range", *BLEW_UP, "failed")
VERDICTS = ("stable", "recovered", "undecided", "growing", "diverged", "failed")
SHARES = ("share_blew_up", "share_diverged")  # of a condition's seeds, which `metric` may name
UNFINISHED = "unfinished"  # in place of the verdict of a run that is training, or was stopped

# The columns of runs.csv, beside the swept settings and the metrics of a rule's own.
IDENTITY = ("run_id", "condition", "seed")
FOLLOWED = ("verdict", "diverged_at", "peak_ratio", *FORECAST, "followed_to", "error")  # a follow-up stores
# These stay as they were at `steps`, and what a follow-up stores for them is read into columns of its own.
FOLLOWED_AS = {"diverged_at": "followed_diverged_at", "peak_ratio": "followed_peak_ratio"}
OUTCOME = (
    *("outcome", "verdict", "predicted", "diverged_at", "growth_rate", "predicted_growth_rate", "peak_ratio"),
    *(*IN_EVERY_ROW, "random_return", "bound", *FORECAST),
    *("steps", "followed_to", *FOLLOWED_AS.values(), "verdict_at_steps", "deterministic", "error", "code"),
)


class AskedAs(NamedTuple):
    """How a command asked for a condition, as far as its config does not say."""

    keys: tuple[str, ...] = ()  # that overrides set
    experiment: str | None = None
    entry: str | None = None  # a hash of the overrides that a grid names `variant`


class Basis(NamedTuple):
    """Hashes of all that a stored run depends on beside its id."""

    computation: str  # of its condition, with td_deep's own code
    scoring: str  # the diagnostics that change its row
    logging: str  # those that change only its curves
    own: str  # what may differ among a condition's runs


@dataclass(frozen=True)
class Condition:
    """One resolved config, without its seed.

    `config` is nested plain data. A group such as `rule` is a dict with `name` (the choice),
    `_target_` (the class) and its fields. `config["variant"]` is a name from a written-down grid, or None.
    """

    id: str
    config: dict[str, Any]
    sources: dict[str, str] = field(default_factory=dict)  # SHA-256 of the user's own code and data, by name
    asked_as: AskedAs = field(default_factory=AskedAs)

    @property
    def is_watched(self) -> bool:
        """Whether its runs come from a loop of the user's, which td_deep cannot repeat."""
        return bool(self.config.get("watched"))


@dataclass(frozen=True)
class Series:
    """Numbers logged at shared points. NaN and infinity mean that the run overflowed."""

    points: Array  # [K], steps or episode numbers
    values: dict[str, Array]  # each [runs, K] or [runs, K, ...]


@dataclass(frozen=True)
class PackRecord:
    """The runs that trained as one batch, finished or under way."""

    id: str
    runs: dict[str, Array]  # columns of runs.csv, each [runs]; while under way, IDENTITY and diverged_at
    curves: Series  # at every logging step
    snapshots: Series  # costlier diagnostics, at some of those steps
    episodes: Series  # per episode, where `episodes` is set; NaN for those that a run did not reach
    parameters: dict[str, Array]  # final weights, each [runs, ...]
    provenance: dict[str, Any]  # device, route and seconds, beside what `results.provenance` collects
    follows_up: bool = False  # its rows revise those of undecided runs, and its curves go on from theirs
    bases: list[Basis] = field(default_factory=list)  # for each run
