"""The words, colors and cells in which every view says what happened."""

from collections.abc import Mapping
from typing import Any

from td_deep.metrics.catalog import RETURNS, SCORES
from td_deep.results.digits import number, step_number
from td_deep.results.records import UNFINISHED

# Each from the most to the least troubling. Warm and gray colors are for these alone, in every view.
OUTCOME_COLORS = {
    "out_of_range": "#B2182B",
    "came_back": "#E8978C",
    "failed": "#3A3A3A",
    "in_range": "#D3D8DC",
}
VERDICT_COLORS = {
    "diverged": "#B2182B",
    "growing": "#F08A3C",
    "failed": "#3A3A3A",
    "undecided": "#F5DE6B",
    "recovered": "#B39B86",
    UNFINISHED: "#F4F4F4",
    "stable": "#D3D8DC",
}
MEANINGS = {
    "out_of_range": "it ended above the threshold, or overflowed",
    "came_back": "it passed the threshold, and ended below it",
    "in_range": "it never passed the threshold",
    "diverged": "it overflowed, or ended above the threshold with no sign of settling or returning",
    "growing": "still below the threshold, but rising toward it and not slowing",
    "failed": "training stopped with an error; left out of every statistic",
    "undecided": "it is not known to have settled or to have left for good; follow_up trains such runs on",
    "recovered": "it passed the threshold, came back and settled",
    UNFINISHED: "it is training or was stopped, and counts as it last stood",
    "stable": "the values settled, or are closing in on a level",
}
RANDOM_MARK = "*"

Row = Mapping[str, Any]  # of a summary, or of `runs`


def spoken(word: str) -> str:
    return word.replace("_", " ")


def score_cell(row: Row, name: str) -> str:
    is_random = name in RETURNS and row[name] <= row["random_return"]
    return number(row[name]) + RANDOM_MARK * bool(is_random)


def cells(row: Row, scores: list[str]) -> dict[str, str]:
    """A condition's row of the table that every view leads with, by column."""
    count, followed = row["replicates"], row["followed"]
    interval = (
        "exact" if row["deterministic"] else f"{100 * row['blew_up_low']:.0f}-{row['blew_up_high']:.0%}"
    )
    later = row["followed_blew_up"] > row["blew_up"]
    return {
        "blew up": f"{row['blew_up']}/{count}{' so far' * bool(row['to_come'])}" if count else "",
        "95% CI": interval if count and not row["to_come"] else "",
        "still out": str(row["out_of_range"]) if row["blew_up"] else "",
        "median step": step_number(row["diverged_at"]),
        "median peak": number(row["peak_ratio"]),
        **{SCORES[name]: score_cell(row, name) for name in scores},
        "outlook": outlook(row),
        "followed to": step_number(row["followed_to"]) if followed else "",
        "with follow-up": (
            f"{row['followed_blew_up']}/{count}" + f" at {step_number(row['followed_diverged_at'])}" * later
        )
        * bool(followed),
    }


def run_cells(row: Row, scores: list[str]) -> dict[str, str]:
    """The same for one run."""
    is_followed = row["followed_to"] > row["steps"]
    return {
        "outcome": outcome(row),
        "at step": step_number(row["diverged_at"]),
        "peak": number(row["peak_ratio"]),
        **{SCORES[name]: score_cell(row, name) if name in row else "" for name in scores},
        "outlook": row["verdict"],
        "followed to": step_number(row["followed_to"]) * is_followed,
        "blew up at": step_number(row["followed_diverged_at"]) * is_followed,
    }


def filled_columns(rows: list[dict[str, str]]) -> dict[str, list[str]]:
    columns = {title: [row[title] for row in rows] for title in (rows[0] if rows else ())}
    return {title: cells for title, cells in columns.items() if any(cells)}


def outcome(run: Row) -> str:
    return spoken(run["outcome"]) + " so far" * (run["verdict"] == UNFINISHED)


def outlook(row: Row) -> str:
    counts = {verdict: row.get("to_come" if verdict == UNFINISHED else verdict) for verdict in VERDICT_COLORS}
    parts = [f"{count} {verdict}" for verdict, count in counts.items() if count]
    return ", ".join(parts + ["follow-up unfinished"] * bool(row.get("follow_ups_to_come")))


def blew_up(row: Row) -> str:
    if not row["replicates"]:
        return f"{row['failed']} failed"
    return f"{row['blew_up']} of {row['replicates']} blew up{' so far' * bool(row['to_come'])}"


def sentences(row: Row, scores: list[str]) -> list[str]:
    """The same row in words: what happened, then the outlook, then what a follow-up found."""
    first = blew_up(row)
    if row["blew_up"]:
        first += f" (median step {step_number(row['diverged_at'])}), {row['out_of_range']} still out of range"
    known = {"peak": number(row["peak_ratio"])} | {SCORES[name]: score_cell(row, name) for name in scores}
    medians = ", ".join(f"{title} {cell}" for title, cell in known.items() if cell)
    medians = medians.replace(RANDOM_MARK, " (no better than random)")
    found = [f"{first}.", *[f"Median {medians}."] * bool(medians), f"Outlook: {outlook(row)}."]
    if row["followed"]:
        at = step_number(row["followed_diverged_at"])
        when = f" (median step {at})" * bool(at)
        found.append(
            f"{row['followed']} followed up, as far as step {step_number(row['followed_to'])}: "
            f"{row['followed_blew_up']} of {row['replicates']} blew up by then{when}."
        )
    return found
