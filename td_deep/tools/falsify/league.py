"""`experiment=league`: one search for each entry of a grid, and a table of what they found."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from td_deep.assembly.loading import validated
from td_deep.core.errors import InputError
from td_deep.results.storage import write_file
from td_deep.sweep.arguments import as_typed
from td_deep.sweep.expansion import Sweep
from td_deep.tools.falsify.api import Report, carry_out, complete, prepare
from td_deep.tools.falsify.limits import Limits

HEADER = ["method", "smallest counterexample", "longest features", "theory", "file"]


def play(
    sweep: Sweep, grid: Mapping[str, str | list[str]], overrides: Sequence[str], place: list[str]
) -> None:
    """`place` is how the command line named a folder of the user's configs, if it did."""
    from td_deep.runner.local import speaker
    from td_deep.views.markup import Table, to_latex, to_markdown

    names = [request.config["variant"] for request in sweep.requests]
    if None in names or len(set(names)) < len(names):
        raise InputError(f"{(*sweep.swept, 'grid')[0]}: a league takes one condition for each named entry")
    folder, say = (
        Path(sweep.options.out or Path("outputs", sweep.name)).expanduser(),
        speaker(sweep.options).print,
    )
    typed = [
        word
        for word in map(as_typed, overrides)
        if not re.match(r"experiment=|out=|\+*(falsify|grid)\b", word)
    ]
    entries = []
    for name, (config, *_) in zip(names, sweep.requests, strict=True):
        own = grid[name]
        words = complete([*(shlex.split(own) if isinstance(own, str) else own or ()), *typed])
        file = folder / (re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") + ".json")
        limits = validated(Limits, config.pop("falsify"), "falsify.")
        try:
            entries.append(
                (name, prepare(config, limits, replace(sweep.options, quiet=True), file), words, file)
            )
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    say(f"{len(entries)} searches, into {folder}")
    if sweep.options.dry_run:
        return
    rows = []
    for name, search, words, file in entries:
        report = carry_out(search, [*place, *words], file)
        rows.append([name, *_cells(report)])
        say(f"{name}: {rows[-1][1]}")
        write_file((report.files or [file])[0].with_suffix(".txt"), f"{report.text}\n".encode())
    columns = dict(zip(HEADER, map(list, zip(*rows, strict=True)), strict=True))
    table = Table.of("league", "The smallest problem found on which each method diverges.", columns, {})
    write_file(folder / "league.md", to_markdown(table).encode())
    write_file(folder / "league.tex", to_latex(table).encode())
    if not sweep.options.quiet:
        print(
            to_markdown(table),
            f"Finding none is no proof. Each search's own account is in {folder}.",
            sep="\n",
        )


def _cells(report: Report) -> list[str]:
    from td_deep.tools.falsify.judge import FAR
    from td_deep.tools.falsify.writing import size_of

    if (model := report.problem) is None:
        return [
            f"none in {report.tried:,} problems; the closest reached {report.closest:.2g} of {FAR:g}",
            "",
            "",
            "",
        ]
    size = int((~model.terminal).sum()), model.actions, model.features.shape[1]
    cause = f" ({report.cause.replace('_', ' ')})" if report.cause else ""
    return [
        size_of(size),
        f"{np.linalg.norm(model.features, axis=1).max():.2g}",
        report.predicted + cause,
        report.files[0].name,
    ]
