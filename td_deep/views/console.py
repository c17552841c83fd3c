"""The table printed at the end of a sweep."""

import shlex
from typing import Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from td_deep.core.invocation import again_with
from td_deep.results.results import Results
from td_deep.views.overview import Overview
from td_deep.views.report.selection import representative
from td_deep.views.text import failures, name_columns, printable
from td_deep.views.unfinished import Unfinished
from td_deep.views.wording import SCORES

MOST_ROWS = 40
MOST_ERRORS = 5
FOLLOW_UP = 32
_DISPENSABLE = (
    "95% CI",
    "episode return",
    "fitted Q",
    "followed to",
)  # in this order, where the terminal is narrow

Columns = dict[str, list[str]]


def print_summary(results: Results, console: Console | None = None) -> None:
    console = console or Console()

    def say(line: str) -> None:
        """Unbroken, so that a command or a path can be copied."""
        console.print(Text(printable(line)), soft_wrap=True)

    overview = Overview(results, [Unfinished.read(results.path)])
    shown = representative(overview.summary, MOST_ROWS)
    names, cells = _fitted(
        name_columns(results.grid, shown), overview.table(list(shown["condition"])), console.width
    )
    if len(shown):
        console.print(_table(names, cells, list(shown["blew_up"] > 0)))
        console.print(Text(overview.legend(cells), "dim"))
    if len(shown) < len(overview.summary):
        say(f"{len(shown)} of {len(overview.summary):,} conditions: the worst of each kind of outcome.")
    outlook = ", ".join(f"{count:,} {verdict}" for verdict, count in overview.counts()[1].items())
    say(f"{overview.headline}.")
    say(f"Outlook: {outlook}.")
    for line in filter(None, [overview.follow_up, *overview.warnings, *overview.remarks]):
        say(line)
    own = results.runs["condition"].isin([c.id for c in results.conditions.values() if not c.is_watched])
    if (runs := results.runs[own & (results.runs["verdict"] == "undecided")]).size:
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
    say(f"Curves:  td-deep board {shlex.quote(str(results.path))}")
    say(f"Report:  td-deep report {shlex.quote(str(results.path))}")


def _fitted(names: Columns, cells: Columns, width: int) -> tuple[Columns, Columns]:
    for title in _DISPENSABLE:
        is_only_score = title in SCORES.values() and sum(other in cells for other in SCORES.values()) < 2
        if _width(names) + _width(cells) > width and not is_only_score:
            cells.pop(title, None)
    if _width(names) + _width(cells) > width:  # one column, which wraps between values
        names = {
            " ".join(names): [" ".join(v or "-" for v in row) for row in zip(*names.values(), strict=True)]
        }
    if "outlook" in cells and _width(names) + _width(cells, wraps=False) > width:
        cells["outlook"] = [cell.replace(", ", "\n") for cell in cells["outlook"]]
    return names, cells


def _table(names: Columns, cells: Columns, blew_up: list[bool]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for title in names:
        table.add_column(Text(printable(title)), overflow="fold")
    for title in cells:
        justify: Literal["left", "right"] = "left" if title == "outlook" else "right"
        table.add_column(_in_two_lines(title), justify=justify, no_wrap=True)
    for index, is_marked in enumerate(blew_up):
        row = [Text(column[index]) for column in (*names.values(), *cells.values())]
        row[len(names)].stylize("bold red" * is_marked)
        table.add_row(*row)
    return table


def _in_two_lines(title: str) -> str:
    if title in ("blew up", "95% CI"):
        return title
    words = title.split()
    return "\n".join(filter(None, (" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :]))))


def _width(columns: Columns, wraps: bool = True) -> int:
    """The outlook's counts may wrap, onto a line each."""
    parts = (
        [*_in_two_lines(title).split("\n"), *(", ".join(cells).split(", ") if wraps else cells)]
        for title, cells in columns.items()
    )
    return sum(max(map(cell_len, each)) + 1 for each in parts)
