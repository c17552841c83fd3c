"""Methods compared fairly: each is tuned on some seeds, and reported on the others."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.metrics.catalog import RETURNS
from td_deep.results import statistics
from td_deep.results.contenders import find_contenders
from td_deep.results.grid import Grid, show
from td_deep.results.records import BLEW_UP, OUTCOMES, VERDICTS
from td_deep.results.results import Results
from td_deep.results.scores import Score, choose_score
from td_deep.results.summary import counted

TUNING_EVERY = 3  # of the seeds, in order


class Entry(NamedTuple):
    """One method on one task."""

    task: str
    method: str
    tuned: str  # the chosen settings
    runs: pd.DataFrame  # at those settings, on the reported seeds, with a `score` and an `area`
    untuned: pd.DataFrame  # at every setting, on the reported seeds
    tied: list[str]  # other settings that did exactly as well in tuning


@dataclass(frozen=True)
class Comparison:
    results: Results
    key: str  # that names the methods
    score: Score
    baseline: str
    entries: list[Entry]
    tuning_seeds: list[int]
    warnings: list[str]

    @property
    def tasks(self) -> dict[str, dict[str, Entry]]:
        """By task, then by method."""
        found: dict[str, dict[str, Entry]] = {}
        for entry in self.entries:
            found.setdefault(entry.task, {})[entry.method] = entry
        return found

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(entry.method for entry in self.entries))

    def table(self) -> pd.DataFrame:
        """A row per task and method. Each estimate has a 95% interval, in columns `_low` and `_high`."""
        tasks = self.tasks
        return pd.DataFrame(self._row(entry, tasks[entry.task].get(self.baseline)) for entry in self.entries)

    def across_tasks(self) -> pd.DataFrame:
        """A row per method, over the tasks that every method has. Empty for under two of those."""
        tasks = [entries for entries in self.tasks.values() if len(entries) == len(self.methods)]
        if len(tasks) < 2:
            return pd.DataFrame()
        scaled = [_normalized(entries, self.score) for entries in tasks]
        rows = []
        for method in self.methods:
            scores = pd.concat([task[method] for task in scaled], axis=1)
            middle, (low, high) = statistics.interquartile_mean(scores)
            interval = np.clip(low, 0, 1), np.clip(high, 0, 1)  # as the scores are
            row = {
                "method": method,
                "tasks": len(tasks),
                **_with_interval("iqm", middle, interval),
            }
            if method != self.baseline:
                pairs = [(task[method], task[self.baseline]) for task in scaled]
                row |= _with_interval("improvement", *statistics.probability_of_improvement(pairs))
            rows.append(row)
        return pd.DataFrame(rows)

    def _row(self, entry: Entry, baseline: Entry | None) -> dict[str, object]:
        runs, score = entry.runs, self.score
        exact = bool(runs["deterministic"].all())
        row: dict[str, Any] = {
            "task": entry.task,
            "method": entry.method,
            "tuned": entry.tuned,
            "seeds": len(runs),
        }
        row["tied"] = "; ".join(entry.tied)
        for column in ("score", "area"):
            row |= _with_interval(column, *score.mean(score.scaled(runs[column])))
        row["no_better_than_random"] = score.name in RETURNS and bool(
            runs["score"].mean() <= runs["random_return"].mean()
        )
        for column, words in (("outcome", OUTCOMES), ("verdict", VERDICTS)):
            row |= {word: int((runs[column] == word).sum()) for word in words if word != "failed"}
        row["blew_up"] = int(runs["outcome"].isin(BLEW_UP).sum())
        for count, name, ends in (("blew_up", "share_blew_up", "blew_up"), ("diverged", "share", "share")):
            share = row[count] / len(runs)
            low, high = (share, share) if exact else statistics.wilson(row[count], len(runs))
            row |= {name: share, f"{ends}_low": float(low), f"{ends}_high": float(high)}
        if baseline is not None and baseline is not entry:
            either = exact or bool(baseline.runs["deterministic"].all())
            ours, theirs = paired_rows(runs["seed"], baseline.runs["seed"], either)
            if len(ours):
                gaps = score.gaps(runs["score"].iloc[ours], baseline.runs["score"].iloc[theirs])
                row |= _with_interval("gain", *score.mean(gaps))
        return row


def paired_rows(first: ArrayLike, second: ArrayLike, deterministic: bool) -> Sequence[Array]:
    """The places of equal seeds in two conditions. A deterministic one's only run stands for every seed."""
    if deterministic:
        return np.broadcast_arrays(np.arange(np.size(first)), np.arange(np.size(second)))
    return np.intersect1d(first, second, return_indices=True)[1:]


def merged(folders: Sequence[Results]) -> Results:
    """Several folders' runs as one. A run that two of them hold counts once, as the first has it."""
    if len(folders) == 1:
        return folders[0]
    conditions = {name: one for folder in folders for name, one in folder.grid.conditions.items()}
    runs = {run.id: run for folder in reversed(folders) for run in folder.select()}
    order = {name: place for place, name in enumerate(conditions)}
    ordered = sorted(runs.values(), key=lambda run: (order[run.row["condition"]], run.row["seed"]))
    return Results(folders[0].path, Grid(conditions), ordered)


def compare(
    results: Results | Sequence[Results],
    methods: str,
    tune: Sequence[str] = (),
    metric: str | None = None,
    baseline: str | None = None,
) -> Comparison:
    """`methods` is the key that names them. The baseline is one of its values, by default the first."""
    results = results if isinstance(results, Results) else merged(results)
    tune = [tune] if isinstance(tune, str) else list(tune)
    runs = counted(results.ranked)
    if runs.empty:
        raise InputError(f"{results.path}: has no finished runs to compare")
    score = choose_score(results, metric, needs_direction=True)
    contenders = find_contenders(results, runs["condition"].unique(), methods, tune)
    names = list(dict.fromkeys(contenders.methods.values()))
    if baseline is not None and baseline not in names:
        raise InputError(f"baseline: {baseline} is not among the methods, which are {', '.join(names)}")
    runs = runs.assign(
        task=runs["condition"].map(contenders.tasks), method=runs["condition"].map(contenders.methods)
    )
    sampled = ~runs["deterministic"].astype(bool)
    tuning_seeds = sorted(set(runs["seed"][sampled]))[::TUNING_EVERY] if tune else []
    entries, warnings = [], list(contenders.notes)
    for task, of_task in runs.groupby("task", sort=False):
        scored = score.of(results, of_task)
        for method in names:
            own = scored[scored["method"] == method]
            if own["score"].notna().any():
                entries.append(_tuned(own, tuning_seeds, score, results.grid, tune))
            else:
                warnings.append(f"{method} has no {score.name} on {task}.")
    if not any(entry.method == (baseline or names[0]) for entry in entries):
        raise InputError(f"metric: the baseline, {baseline or names[0]}, has no {score.name}")
    warnings += _ties(entries)
    warnings += _edges([entry for entry in entries if not entry.tied], results.grid, tune)
    return Comparison(results, methods, score, baseline or names[0], entries, tuning_seeds, warnings)


def _tuned(runs: pd.DataFrame, tuning_seeds: list[int], score: Score, grid: Grid, tune: list[str]) -> Entry:
    task, method = runs["task"].iloc[0], runs["method"].iloc[0]
    exact, for_tuning = runs["deterministic"].astype(bool), runs["seed"].isin(tuning_seeds)
    tuning, reported = runs[for_tuning | exact], runs[~for_tuning | exact]
    best, tied = runs["condition"].iloc[0], []
    if runs["condition"].nunique() > 1 and not tuning.empty:
        badness = score.worse * score.scaled(tuning["score"])
        # The fewest seeds that overflowed wins, and then the mean of the others.
        table = pd.DataFrame({"lost": badness == np.inf, "mean": badness.mask(badness == np.inf)})
        means = table.groupby(tuning["condition"], sort=False).mean().fillna(np.inf)
        means = means.sort_values(["lost", "mean"], kind="stable")
        best, *tied = means.index[np.isclose(means, means.iloc[0], rtol=1e-12, atol=0).all(1)]
    chosen = reported[reported["condition"] == best]
    if chosen.empty or (tuning.empty and runs["condition"].nunique() > 1):
        raise InputError(
            f"tune: {method} on {task} needs seeds to tune on and others to report; train at least 3"
        )
    tuned, *others = (" ".join(grid.describe(name, tune)) for name in (best, *tied))
    return Entry(task, method, tuned, chosen, reported, others)


def _ties(entries: list[Entry]) -> Iterator[str]:
    several = len({entry.task for entry in entries}) > 1
    for entry in entries:
        if entry.tied:
            yield (
                f"{entry.method}: tuning is a tie{f' on {entry.task}' * several} between "
                f"{entry.tuned} and {' and '.join(entry.tied)}. The first is reported."
            )


def _edges(entries: list[Entry], grid: Grid, tune: list[str]) -> Iterator[str]:
    tasks = defaultdict(list)
    for entry, key in itertools.product(entries, tune):
        best = grid.settings[entry.runs["condition"].iloc[0]].get(key)
        tried: set[Any] = {grid.settings[name].get(key) for name in entry.untuned["condition"].unique()}
        if all(type(value) in (int, float) for value in tried) and best in (min(tried), max(tried)):
            end = "only one" if len(tried) == 1 else "lowest" if best == min(tried) else "highest"
            tasks[f"{entry.method}: its best {key}, {show(best)}, is the {end} that was tried"].append(
                entry.task
            )
    several = len({entry.task for entry in entries}) > 1
    for words, where in tasks.items():
        named = "; ".join(where) if len(where) <= 4 else f"{len(where)} tasks"
        yield f"{words}, at the edge of its grid{f', on {named}' * several}."


def _normalized(entries: dict[str, Entry], score: Score) -> dict[str, pd.Series]:
    """By seed: 0 is the task's worst reported run, and 1 its best."""
    goodness = {
        method: -score.worse * score.scaled(entry.runs.set_index("seed")["score"])
        for method, entry in entries.items()
    }
    every: Array = np.concatenate(list(goodness.values()))
    finite = every[np.isfinite(every)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    if low == high:
        low, high = low - 1, high + 1
    return {method: ((values - low) / (high - low)).clip(0, 1) for method, values in goodness.items()}


def _with_interval(name: str, value: float, interval: tuple[float, float]) -> dict[str, float]:
    return {name: float(value), f"{name}_low": float(interval[0]), f"{name}_high": float(interval[1])}
