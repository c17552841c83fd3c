"""What every view says of runs that were watched in a loop of the user's."""

from collections import defaultdict
from collections.abc import Iterator

from td_deep.results.digits import plural, printable, spaced
from td_deep.results.results import Results

MOST_FINDINGS = 10
UNEQUAL = 1.05  # the longest run over the shortest


def remarks(results: Results) -> Iterator[str]:
    runs = [run for run in results.select() if results.conditions[run.row["condition"]].is_watched]
    found = defaultdict(list)
    for run in runs:
        for finding in run.pack.provenance.get("findings", ()):
            found[run.row["condition"], finding["name"]].append(finding["message"])
    for (condition, name), messages in list(found.items())[:MOST_FINDINGS]:
        label = spaced(results.grid.labels[condition])
        yield printable(f"{label} has the bug {name} in {plural(len(messages), 'run')}. {messages[0]}")
    if len(found) > MOST_FINDINGS:
        yield f"These are {MOST_FINDINGS} of {len(found):,} findings."
    lengths = [run.row["steps"] for run in runs if run.pack.finished and not run.failed]
    if lengths and max(lengths) > UNEQUAL * min(lengths):
        yield (
            f"The watched runs lasted from {min(lengths):,} to {max(lengths):,} steps, "
            "and a longer run has had more time to learn or to blow up."
        )
