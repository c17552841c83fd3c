"""The runs that a report counts, ready for its figures and tables."""

from typing import NamedTuple

from td_deep.report.selection import is_informative
from td_deep.results.results import Results
from td_deep.results.summary import WORSE, counted, ranked


class Measure(NamedTuple):
    column: str
    title: str
    log: bool


PEAK = Measure("peak_ratio", "peak |value| / bound", log=True)
ERROR = Measure("value_error", "value error", log=True)
RETURN = Measure("episode_return", "episode return", log=False)


class Evidence:
    def __init__(self, results: Results) -> None:
        self.results, self.grid = results, results.grid
        self.all_conditions = results.summary()
        self.summary = self.all_conditions[self.all_conditions["replicates"] > 0]
        runs = counted(results.runs)
        self.runs = runs.assign(**{metric: ranked(runs, metric) for metric in WORSE})
        self.runs["diverged"] = (runs["verdict"] == "diverged").astype(float)
        self.rows = self.runs.groupby("condition", sort=False).indices  # positions in `runs`
        self.exact = set(self.summary.loc[self.summary["deterministic"], "condition"])
        self.measures = [PEAK, *(m for m in (ERROR, RETURN) if is_informative(self.runs[m.column]))]
        controls = any(run.acts_on_values for run in results.select())
        self.score = ERROR if ERROR in self.measures and not controls else self.measures[-1]

    @property
    def seeds(self) -> str:
        """The sentence about replicates that ends each caption."""
        sampled = self.summary.loc[~self.summary["deterministic"], "replicates"]
        sentences = []
        if len(sampled):
            count = " to ".join(dict.fromkeys([str(sampled.min()), str(sampled.max())]))
            sentences.append(f"{count} seed{'' if count == '1' else 's'} per condition.")
        if self.exact:
            sentences.append("A deterministic condition counts as one run and has no interval.")
        if self.all_conditions["failed"].any():
            sentences.append("Failed runs are left out.")
        return " ".join(sentences)
