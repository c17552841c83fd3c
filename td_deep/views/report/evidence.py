"""The runs that a report counts, ready for its figures and tables."""

import numpy as np

from td_deep.results.curves import gather, whole_curve
from td_deep.results.results import Results
from td_deep.results.scores import choose_score, informative
from td_deep.results.summary import counted
from td_deep.views.report.selection import Hue, choose_hue


class Evidence:
    def __init__(
        self, results: Results, metric: str | None = None, hue: Hue | None = None, is_finished: bool = True
    ) -> None:
        self.results, self.grid, self.is_finished = results, results.grid, is_finished
        self.score = choose_score(results, metric)
        others = [measure for measure in informative(results) if measure.name != self.score.name]
        self.measures = [self.score, *others]
        self.all_conditions, runs = results.summary(), counted(results.ranked).copy()
        if self.score.name not in runs:  # it is logged, but is no column of runs.csv
            runs[self.score.name] = gather(results.select(runs["run_id"]), self.score.name)[1][:, -1]
        self.runs = runs
        medians = self.runs.groupby("condition")[self.score.name].median()
        self.all_conditions[self.score.name] = self.all_conditions["condition"].map(medians)
        self.summary = self.all_conditions[self.all_conditions["replicates"] > 0]
        self.rows = self.runs.groupby("condition", sort=False).indices  # positions in `runs`
        self.exact = set(self.summary.loc[self.summary["deterministic"], "condition"])
        self.hue = hue or choose_hue(self.grid)

    @property
    def horizons(self) -> np.ndarray:
        """The step at which each run was last seen. One that stops with its episodes ends before `steps`."""
        runs = self.results.select(self.runs["run_id"])
        ends = [
            whole_curve(run, "value_ratio")[0][-1] if run.pack.shapes["episodes"] else run.row["followed_to"]
            for run in runs
        ]
        return np.array(ends, float)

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
        if not self.is_finished:
            sentences.append("The sweep is unfinished.")
        return " ".join(sentences)
