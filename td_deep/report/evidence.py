"""The runs that a report counts, ready for its figures and tables."""

import numpy as np

from td_deep.report.selection import Hue, choose_hue
from td_deep.results.metrics import gather
from td_deep.results.results import Results
from td_deep.results.scores import choose_score, informative
from td_deep.results.summary import counted, ranked


class Evidence:
    def __init__(self, results: Results, metric: str | None = None, hue: Hue | None = None) -> None:
        self.results, self.grid = results, results.grid
        self.score = choose_score(results, metric)
        others = [measure for measure in informative(results) if measure.name != self.score.name]
        self.measures = [self.score, *others]
        self.all_conditions, runs = results.summary(), counted(results.runs).copy()
        if self.score.name not in runs:  # it is logged, but is no column of runs.csv
            runs[self.score.name] = gather(results.select(runs["run_id"]), self.score.name)[1][:, -1]
        self.runs = runs.assign(**{measure.name: ranked(runs, measure.name) for measure in self.measures})
        medians = self.runs.groupby("condition")[self.score.name].median()
        self.all_conditions[self.score.name] = self.all_conditions["condition"].map(medians)
        self.summary = self.all_conditions[self.all_conditions["replicates"] > 0]
        self.rows = self.runs.groupby("condition", sort=False).indices  # positions in `runs`
        self.exact = set(self.summary.loc[self.summary["deterministic"], "condition"])
        self.hue = hue or choose_hue(self.grid)

    @property
    def horizons(self) -> np.ndarray:
        """How long each run is known not to have crossed. One that settled is not lost to sight early."""
        followed = self.runs["followed_to"].fillna(self.runs["steps"])
        longest = followed.groupby(self.runs["condition"]).transform("max")
        return followed.mask(self.runs["verdict"] == "stable", longest).to_numpy(float)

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
