"""TensorBoard's own first screen. It has no card for text, so a condition's words head a group of charts."""

import pandas as pd

from td_deep.results.digits import printable, spaced
from td_deep.results.grid import show
from td_deep.results.packs import replicates
from td_deep.views.overview import Overview
from td_deep.views.tensorboard import charts, media
from td_deep.views.tensorboard.events import Events

MOST_HEADINGS = 9  # numbered 0.1 to 0.9, which TensorBoard sorts before the other groups
MOST_TABLE_ROWS = 500
_TWO_LINES, _LONGEST_LABEL = 185, 64  # letters; a heading has no room for a third line


def title(overview: Overview) -> str:
    return "! unfinished" if overview.warnings else "summary"


def headings(overview: Overview) -> dict[str, str]:
    """By condition, the worst first."""
    shown = [name for name, row in overview.rows.items() if row["replicates"]][:MOST_HEADINGS]
    return {name: _heading(overview, name, place) for place, name in enumerate(shown, 1)}


def _heading(overview: Overview, condition: str, place: int) -> str:
    """As many of its sentences as fit, in their order of importance."""
    grid, (first, *others) = overview.grid, overview.sentences(condition)
    label = spaced(grid.labels[condition])
    if len(label) > _LONGEST_LABEL:
        values = " ".join(printable(show(grid.settings[condition].get(key))) for key in grid.telling)
        label = (values or label)[:_LONGEST_LABEL]
    text = f"0.{place} {'Unfinished. ' * bool(overview.warnings)}{label}: {first}"
    if later := overview.table([condition]).get("with follow-up"):
        others = [f"With follow-up, {later[0].replace('/', ' of ')}.", *others[:-1]]
    elif overview.follow_up and place == 1:
        others.insert(1, "Others were followed up.")
    for sentence in others:
        text += f" {sentence}" * (len(text) + len(sentence) < _TWO_LINES)
    return text.replace("/", "∕")  # a slash would end the group's name


def add_front(events: Events, overview: Overview) -> None:
    for condition, heading in headings(overview).items():
        runs = replicates(overview.runs[condition])
        charts.add_share_blown_up(events, f"{heading}/blew up, share", runs)
        charts.add_median(events, f"{heading}/peak, log10", runs, "peak_ratio", overview.grid)
    media.add_text(events, "0_summary", _as_text(overview))


def _as_text(overview: Overview) -> str:
    shown = list(overview.rows)[:MOST_TABLE_ROWS]
    table = overview.table(shown)
    names = {"condition": [spaced(overview.grid.labels[name]) for name in shown]}
    lines = [f"{overview.headline}.", *overview.warnings, *overview.remarks, overview.follow_up]
    if len(shown) < len(overview.rows):
        lines.append(f"The worst {len(shown):,} of {len(overview.rows):,} conditions.")
    rows = pd.DataFrame(names | table | {"id": shown}).to_string(index=False)
    above, below = (
        text.replace(". ", ".\n") for text in (" ".join(filter(None, lines)), overview.legend(table))
    )
    return "\n\n".join([above, rows, below])
