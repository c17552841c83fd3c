"""`td-deep report`: one page to read, and figures and tables for a paper."""

import base64
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from td_deep.core.errors import InputError
from td_deep.results import comparison
from td_deep.results.provenance import environments
from td_deep.results.results import Results
from td_deep.results.spreadsheet import to_csv
from td_deep.results.storage import Scratch, reading, write_file, writing
from td_deep.results.store import Store
from td_deep.views.families import families, read_relatives
from td_deep.views.markup import to_latex, to_markdown
from td_deep.views.overview import Overview
from td_deep.views.report import about, branches, curves, differences, latex, maps, methods, tables
from td_deep.views.report.contents import Contents, Section
from td_deep.views.report.evidence import Evidence
from td_deep.views.report.study import read_study
from td_deep.views.style import look, save_figure
from td_deep.views.text import failures, plural, printable
from td_deep.views.wording import OUTCOME_COLORS, VERDICT_COLORS, spoken

MOST_LEADING_ROWS = 40
MOST_FAILURES = 200
_MARK = ".td_deep_report"

Folder = str | os.PathLike[str]


def write_report(
    out: Folder | Sequence[Folder],
    compare: str | None = None,
    tune: Sequence[str] | None = None,
    metric: str | None = None,
    baseline: str | None = None,
    to: Folder | None = None,
) -> Path:
    """Write a report on one results folder or several, and return its page."""
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    folders, alone = [Overview.of(path, Store(path).contents()) for path in paths], len(paths) == 1
    if empty := next((folder for folder in folders if not folder.results.stored), None):
        raise InputError(f"{empty.results.path}: is unfinished, and has no runs to report yet")
    unfinished = [each for folder in folders for each in folder.unfinished]
    overview = Overview(comparison.merged([folder.results for folder in folders]), unfinished)
    finished = [run for run in overview.results.select() if run.pack.finished]
    results = Results(paths[0], overview.grid, finished)
    compared = None
    if compare:
        keys = [key for given in tune or () for key in given.split(",")]
        compared = comparison.compare(results, compare, keys, metric, baseline)
        for warning in compared.warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    elif tune or baseline:
        raise InputError(
            f"{'tune' if tune else 'baseline'}: needs --compare, the key that names the methods, such as rule"
        )
    hue = methods.hue(compared) if compared else None
    evidence = Evidence(results, metric, hue, not overview.warnings) if finished else None
    folder = _destination(to) if to else results.path / ("report" if alone else "comparison")
    study = read_study(results) if alone else None
    with look(), Scratch(folder if to else results.path).lock("report"):
        sections = list(_sections(overview, evidence, compared, read_relatives(paths)))
        contents = Contents(
            title=study.study if study else ", ".join(path.resolve().name for path in paths),
            subject=about.subject(results),
            warnings=[*about.warnings(overview, results)],
            headline=f"{overview.headline}.",
            lead=tables.outcomes(overview, MOST_LEADING_ROWS),
            study=study,
            failures=failures(results, MOST_FAILURES),
            sections=[section for section in sections if section.drawings or section.tables],
            terms=about.terms(results, evidence.measures if evidence else []),
        )
        _write_parts(contents, folder)
        page = _template().render(
            **contents._asdict(),
            size=plural(len(overview.grid.conditions), "condition"),
            counts=dict(zip(("Outcome", "Outlook"), overview.counts(), strict=True)),
            colors=OUTCOME_COLORS | VERDICT_COLORS,
            figures=folder / "figures",
            environments=environments(results.provenance),
        )
        write_file(folder / "index.html", page.encode(errors="backslashreplace"))
    return folder / "index.html"


def _destination(to: Folder) -> Path:
    """A report replaces whole folders of figures and tables, so it takes none that it did not make."""
    folder = Path(to)
    with writing(folder):
        is_free = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
        if not (is_free or (folder / _MARK).exists()):
            raise InputError(f"to: {folder} holds files that are not a td_deep report; choose another folder")
    write_file(folder / _MARK, b"")
    return folder


def _sections(
    overview: Overview,
    evidence: Evidence | None,
    compared: comparison.Comparison | None,
    relatives: list[Overview],
) -> Iterator[Section]:
    if compared:
        drawings, made = list(methods.drawings(compared)), list(methods.tables(compared))
        note = " The sweep is unfinished." * bool(overview.warnings)
        yield Section(
            "Methods compared",
            [drawing._replace(caption=drawing.caption + note) for drawing in drawings],
            [(replace(table, caption=table.caption + note), raw) for table, raw in made],
            compared.warnings,
        )
    yield branches.section(families(overview, relatives))
    if evidence and not evidence.summary.empty:
        yield Section("Outcomes", [maps.outcome_bars(evidence)], [])
        yield Section("Maps", list(maps.maps(evidence)), [])
        yield Section("Follow-up", list(curves.follow_ups(evidence)), [])
        yield Section("Curves", list(curves.learning_curves(evidence)), [])
        yield Section("Step size", list(curves.step_size_sensitivity(evidence)), [])
        if evidence.runs["followed_diverged_at"].notna().any():
            times = tables.divergence_times(evidence)
            yield Section("Time to blow up", [curves.time_to_divergence(evidence)], [times])
        if len((gaps := differences.compare(evidence)).table):
            yield Section("Paired differences", [differences.drawing(gaps)], [tables.differences(gaps)])
    if evidence:
        yield Section("Conditions", [], [tables.conditions(evidence, overview)])
    yield Section("Settings", [], [tables.settings(overview.results)])
    yield Section("Code", [], about.code_table(evidence.results) if evidence else [])


def _write_parts(contents: Contents, folder: Path) -> None:
    """Each figure and table in every format, and a LaTeX document that says all that the page does."""
    with writing(folder):
        for stale in [*folder.glob("figures/*.*"), *folder.glob("tables/*.*")]:
            stale.unlink()
    for path in contents.study.figures if contents.study else ():
        with reading(path):
            write_file(folder / "figures" / f"study{path.suffix}", path.read_bytes())
    for name, _, figure in (drawing for section in contents.sections for drawing in section.drawings):
        save_figure(figure, folder / "figures" / name)
    for table, raw in (contents.lead, *(table for section in contents.sections for table in section.tables)):
        for suffix, text in {"csv": to_csv(raw), "md": to_markdown(table), "tex": to_latex(table)}.items():
            write_file(folder / "tables" / f"{table.name}.{suffix}", text.encode(errors="backslashreplace"))
    write_file(folder / "report.tex", latex.document(contents).encode())


def _template() -> jinja2.Template:
    def inline(path: Path) -> str:
        with reading(path):
            return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"

    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(loader=jinja2.PackageLoader("td_deep.views.report", "."), **options)
    environment.filters.update(inline=inline, spoken=spoken)
    return environment.get_template("page.html.jinja")
