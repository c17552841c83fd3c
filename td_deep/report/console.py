"""The table printed at the end of a sweep."""

import shlex

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from td_deep.invocation import again_with
from td_deep.report.selection import is_informative, representative
from td_deep.report.text import failures, number, plural, printable, setting, verdict_cells
from td_deep.results.results import Results

MOST_ROWS = 40
MOST_ERRORS = 5
FOLLOW_UP = 32
_STYLES = {"diverged": "bold red", "growing": "yellow", "undecided": "cyan", "failed": "magenta"}
_DISPENSABLE = ("peak", "recovered")  # where the terminal is narrow
_MEDIANS = {
    "error": "value_error",
    "return": "episode_return",
    "greedy": "greedy_return",
    "fitted Q": "fitted_q_value",
    "peak": "peak_ratio",
}


def print_summary(results: Results, console: Console | None = None) -> None:
    console = console or Console()

    def say(line: str) -> None:
        console.print(Text(printable(line)), soft_wrap=True)

    summary = results.summary()
    shown = representative(summary, MOST_ROWS)
    if len(shown):
        table = _table(results, shown, console.width)
        has_peak = any(column.header == "peak" for column in table.columns)
        console.print(table)
        say(
            "Counts of runs, and medians over seeds"
            + "; peak is peak |value| over the bound" * has_peak
            + "."
        )
    if len(shown) < len(summary):
        say(f"{len(shown)} of {len(summary):,} conditions: the worst of each kind of outcome.")
    verdicts = ", ".join(
        f"{count:,} {name}" for name, count in results.runs["verdict"].value_counts().items()
    )
    say(f"{plural(len(results.runs), 'run')}: {verdicts or 'none finished'}.")
    if (runs := results.runs[results.runs["verdict"] == "undecided"]).size:
        times = max(FOLLOW_UP, 4 * int((runs["followed_to"] / runs["steps"]).max()))
        command = again_with("follow_up", times) or f"add follow_up={times} to the sweep's overrides"
        say(f"To train the {len(runs):,} undecided on, for up to {times:,} times their steps: {command}")
    if len(codes := results.runs["code"].value_counts()) > 1:
        say(
            "Made by different td_deep code: "
            + ", ".join(f"{n:,} by {code}" for code, n in codes.items())
            + "."
        )
    for line in failures(results, MOST_ERRORS):
        say(line)
    say(f"Results: {results.path / 'runs.csv'}")
    say(f"Curves:  tensorboard --logdir {shlex.quote(str(results.path / 'tensorboard'))}")


def _table(results: Results, summary: pd.DataFrame, width: int) -> Table:
    known = {
        title: summary[name]
        for title, name in _MEDIANS.items()
        if name in summary and is_informative(results.runs[name])
    }
    medians = {title: [number(value) for value in values] for title, values in known.items()}
    outcomes = verdict_cells(summary) | medians
    outcomes = {title: cells for title, cells in outcomes.items() if any(cells)}
    names = {key: [setting(value) for value in summary[key]] for key in results.grid.telling}
    names = names or {"condition": [printable(label) for label in summary["label"]]}
    for title in _DISPENSABLE:
        if _width(names) + _width(outcomes) > width:
            outcomes.pop(title, None)
    if _width(names) + _width(outcomes) > width:  # one column, which wraps between values
        names = {
            " ".join(names): [" ".join(v or "-" for v in row) for row in zip(*names.values(), strict=True)]
        }
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for title in names:
        table.add_column(Text(printable(title)), overflow="fold")
    for title in outcomes:
        table.add_column(title, justify="right", no_wrap=True)
    for index, row in enumerate(summary.itertuples()):
        styles = {verdict: style for verdict, style in _STYLES.items() if getattr(row, verdict)}
        cells = [Text(column[index], styles.get(title, "")) for title, column in outcomes.items()]
        table.add_row(*(Text(column[index]) for column in names.values()), *cells)
    return table


def _width(columns: dict[str, list[str]]) -> int:
    return sum(max(map(cell_len, [title, *cells])) + 1 for title, cells in columns.items())
