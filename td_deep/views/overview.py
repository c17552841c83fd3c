"""A sweep at a glance, finished or not. The console, TensorBoard and the report only draw this."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from td_deep.metrics.catalog import EVALUATED
from td_deep.results.digits import plural, step_number
from td_deep.results.grid import Grid, show
from td_deep.results.packs import StoredRun, best_runs, logged_points, replicates
from td_deep.results.records import UNFINISHED
from td_deep.results.results import Results, in_grid_order
from td_deep.results.store import Contents
from td_deep.views import watched, wording
from td_deep.views.unfinished import Unfinished
from td_deep.views.wording import OUTCOME_COLORS, RANDOM_MARK, VERDICT_COLORS, Row

TROUBLES = [
    *("blew_up", "out_of_range", "followed_blew_up"),
    *("diverged", "growing", "failed", "undecided", "recovered"),
]


def worst_first(summary: pd.DataFrame) -> pd.DataFrame:
    """By the share of each trouble in turn, then by how soon, then by how high."""
    shares = summary[TROUBLES].div(summary["runs"].where(~summary["deterministic"], 1), axis=0)
    keys = shares.assign(soon=-summary["diverged_at"], peak=summary["peak_ratio"])
    return summary.loc[keys.sort_values(list(keys), ascending=False, kind="stable").index]


class Overview:
    """`results` may hold runs under way, which count as they last stood."""

    def __init__(self, results: Results, unfinished: Sequence[Unfinished]) -> None:
        self.results, self.grid, self.unfinished = results, results.grid, unfinished
        self.warnings = [each.sentence for each in unfinished if each.sentence]
        missing = sum((each.runs for each in unfinished), Counter[str]())
        self._to_come = Counter(
            {name: count for name, count in missing.items() if name in self.grid.conditions}
        )
        self._follow_ups_to_come = sum((each.follow_ups for each in unfinished), Counter[str]())

    @classmethod
    def of(cls, path: Path, contents: Contents, grid: Grid | None = None) -> Self:
        packs, progress, manifest = contents
        grid = grid or Grid(manifest.conditions, manifest.swept)
        runs = in_grid_order(best_runs(packs + progress).values(), grid)
        return cls(Results(path, grid, runs), [Unfinished.of(path, runs, manifest)])

    @cached_property
    def summary(self) -> pd.DataFrame:
        table = self.results.summary()
        return table.assign(
            to_come=[self._to_come[name] for name in table["condition"]],
            follow_ups_to_come=[self._follow_ups_to_come[name] for name in table["condition"]],
        )

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By condition, the worst first. One that has not started has none."""
        return {row["condition"]: row for row in worst_first(self.summary).to_dict("records")}

    @cached_property
    def runs(self) -> dict[str, list[StoredRun]]:
        """Of each condition, those that count and those that failed."""
        found, every = defaultdict(list), self.results.select()
        for run in [*replicates(every), *(run for run in every if run.failed)]:
            found[run.row["condition"]].append(run)
        return dict(found)

    @cached_property
    def remarks(self) -> list[str]:
        """Warnings that do not mean that work is unfinished."""
        return list(watched.remarks(self.results))

    @cached_property
    def scores(self) -> list[str]:
        return list(filter(self.results.is_informative, wording.SCORES))

    @property
    def curve_scores(self) -> list[str]:
        """The one to draw beside the values, if any. Those taken at snapshots have too few points."""
        if not self.scores:  # no run has finished
            name = (
                "episode_return"
                if any(run.acts_on_values for run in self.results.select())
                else "value_error"
            )
            return [name] if len(logged_points(self.results.select(), name)) else []
        return sorted(self.scores, key=lambda name: name in EVALUATED)[:1]

    def table(self, conditions: Sequence[str]) -> dict[str, list[str]]:
        """The cells of each column that has any."""
        return wording.filled_columns([wording.cells(self.rows[name], self.scores) for name in conditions])

    def run_cells(self, runs: Sequence[StoredRun], scores: list[str]) -> list[dict[str, str]]:
        rows = Results(self.results.path, self.grid, runs).ranked.to_dict("records")
        return [wording.run_cells(row, scores) for row in rows]

    def sentences(self, condition: str) -> list[str]:
        row = self.rows.get(condition)
        return wording.sentences(row, self.scores) if row else ["Not started."]

    def counts(self, condition: str | None = None) -> tuple[dict[str, int], dict[str, int]]:
        """By outcome and by verdict, of one condition or of all."""
        rows = list(self.rows.values()) if condition is None else [self.rows[condition]]
        waiting = self._to_come.total() if condition is None else self._to_come[condition]
        outcomes, verdicts = (
            {word: waiting if word == UNFINISHED else sum(row[word] for row in rows) for word in words}
            for words in (OUTCOME_COLORS, VERDICT_COLORS)
        )
        return {k: n for k, n in outcomes.items() if n}, {k: n for k, n in verdicts.items() if n}

    @property
    def horizon(self) -> str:
        """What each run's outcome is taken within."""
        for key in ("episodes", "steps"):
            values = self.grid.values.get(key, [None])
            if None not in values:
                return f"{values[0]:,} {key}" if len(values) == 1 else f"their own {key}"
        lengths = {run.row["steps"] for run in self.results.select() if not run.failed}  # of watched runs
        return f"{lengths.pop():,} steps" if len(lengths) == 1 else "their own steps"

    @property
    def headline(self) -> str:
        count, out, total = (
            int(self.summary[name].sum()) for name in ("blew_up", "out_of_range", "replicates")
        )
        when = "so far" if self._to_come else f"within {self.horizon}"
        still = (
            f"{out:,} {'is' if out == 1 else 'are'} still out of range"
            if out
            else "none is still out of range"
        )
        still = f", and {still}" * bool(count)
        return f"{count:,} of {plural(total, 'run')} blew up {when}{still}"

    @property
    def follow_up(self) -> str:
        """Empty if there was none."""
        summary = self.summary
        if not (count := int(summary["followed"].sum())):
            return ""
        more = int((summary["followed_blew_up"] - summary["blew_up"]).sum())
        farthest = step_number(summary.loc[summary["followed"] > 0, "followed_to"].max())
        return (
            f"{plural(count, 'undecided run')} {'was' if count == 1 else 'were'} followed up, "
            f"as far as step {farthest}, and {f'{more:,}' if more else 'no'} more blew up. "
            "The outlook includes that, and the outcome does not."
        )

    def legend(self, table: dict[str, list[str]]) -> str:
        """How to read this table."""
        factors = self.grid.values.get("divergence_factor", [10])
        threshold = f"{show(factors[0])} times the bound" if len(factors) == 1 else "its threshold"
        scores = [cell for name in self.scores for cell in table.get(wording.SCORES[name], [])]
        notes = {
            f"A run blew up if a |value| passed {threshold}.": True,
            "The step is the first crossing of those that did.": "median step" in table,
            "The peak, in bounds, and the scores are medians over all seeds.": "median peak" in table,
            "With follow-up is how many ever blew up, at what median step.": "with follow-up" in table,
            f"A {RANDOM_MARK} means no better than random play.": any(RANDOM_MARK in cell for cell in scores),
            "An infinite score is overflow.": any("inf" in cell for cell in scores),
            "A deterministic condition counts as one run.": self.summary["deterministic"].any(),
        }
        return " ".join(note for note, applies in notes.items() if applies)
