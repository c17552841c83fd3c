"""All that `explain` found, as data."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from td_deep.results.digits import printable
from td_deep.tools.explain.causes import Suspect
from td_deep.tools.explain.cures import Cure
from td_deep.tools.explain.growth import Growth
from td_deep.tools.explain.lab import Cost
from td_deep.tools.explain.tally import Tally
from td_deep.tools.explain.theory import Theory


@dataclass(repr=False)
class Explanation:
    """Of a run that stayed in range, only the first four fields and the sentences are filled in."""

    run_id: str
    outcome: str
    verdict: str
    peak_ratio: float
    blew_up_at: int | None = None
    control: Tally | None = None
    suspects: list[Suspect] = field(default_factory=list)
    theory: Theory | None = None
    where: Growth | None = None
    cures: list[Cure] = field(default_factory=list)  # the best first
    score: str | None = None  # the column that they are ranked by
    random_return: float | None = None
    command: str | None = None  # the best cure, from the last step at which it works if there is one
    command_from_start: str | None = None
    notes: list[str] = field(default_factory=list)
    cost: Cost | None = None
    sentences: list[str] = field(default_factory=list)
    page: Path | None = None

    @property
    def causes(self) -> list[str]:
        return [suspect.name for suspect in self.suspects if suspect.finding == "cause"]

    @property
    def cure(self) -> Cure | None:
        """The one that is recommended."""
        return next((cure for cure in self.cures if cure.is_confirmed), None)

    @property
    def last_step(self) -> int | None:
        return self.cure.last_step if self.cure else None

    @property
    def text(self) -> str:
        command = ["", f"  {printable(self.command)}"] if self.command else []
        page = ["", f"The evidence: {self.page}"] if self.page else []
        return "\n".join([*self.sentences, *command, *page])

    def __repr__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        cure = self.cure.overrides if self.cure else None
        return _plain({"causes": self.causes, "cure": cure, "last_step": self.last_step, **asdict(self)})


def _plain(value: Any) -> Any:
    """JSON has no infinity, so a number that is not finite becomes None."""
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
