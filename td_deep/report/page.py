"""`td-deep report`: one page to read, and figures and tables for a paper."""

import base64
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import pandas as pd
from pydantic import BaseModel

from td_deep.core.errors import InputError
from td_deep.report import about, curves, differences, maps, methods, tables
from td_deep.report.canvas import Drawing
from td_deep.report.evidence import Evidence
from td_deep.report.markup import Table, latex_text, to_latex, to_markdown
from td_deep.report.style import look, save_figure
from td_deep.report.text import failures, plural, printable
from td_deep.results import comparison
from td_deep.results.overview import VERDICT_COLORS
from td_deep.results.provenance import environments
from td_deep.results.results import load
from td_deep.results.spreadsheet import to_csv
from td_deep.results.storage import Scratch, reading, validated, write_file, writing

MOST_FAILURES = 200
_MARK = ".td_deep_report"

Folder = str | os.PathLike[str]


class Finding(BaseModel):
    statement: str
    outcome: Literal["supported", "contradicted", "undecided"]
    evidence: str


class Study(BaseModel):
    study: str
    claim: str
    findings: list[Finding]


class Section(NamedTuple):
    title: str
    drawings: list[Drawing]
    tables: list[tuple[Table, pd.DataFrame]]
    warnings: Sequence[str] = ()


def write_report(
    out: Folder | Sequence[Folder],
    compare: str | None = None,
    tune: Sequence[str] | None = None,
    metric: str | None = None,
    baseline: str | None = None,
    to: Folder | None = None,
) -> Path:
    """Write a report on one results folder or several, and return its page."""
    folders = [load(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    if empty := next((folder for folder in folders if not folder.stored), None):
        raise InputError(f"{empty.path}: has no finished runs to report")
    results, alone = comparison.merged(folders), len(folders) == 1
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
    evidence = Evidence(results, metric, methods.hue(compared) if compared else None)
    folder = _destination(to) if to else results.path / ("report" if alone else "comparison")
    study = _read_study(results.path / "study" / "findings.json") if alone else None
    with look(), Scratch(folder if to else results.path).lock("report"):
        sections = [
            section for section in _sections(evidence, compared) if section.drawings or section.tables
        ]
        _write_parts(sections, folder)
        counts = results.runs["verdict"].value_counts()
        page = _template().render(
            title=study.study if study else ", ".join(one.path.resolve().name for one in folders),
            subject=about.subject(results),
            unfinished=list(about.unfinished(folders)),
            codes=results.runs["code"].nunique(),
            study=study,
            study_figures=sorted((results.path / "study").glob("*.png")) if alone else [],
            size=f"{plural(len(results.runs), 'run')} of {plural(len(results.conditions), 'condition')}",
            verdicts={verdict: counts[verdict] for verdict in VERDICT_COLORS if verdict in counts},
            colors=VERDICT_COLORS,
            failures=failures(results, MOST_FAILURES),
            sections=sections,
            figures=folder / "figures",
            terms=about.terms(evidence),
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


def _sections(evidence: Evidence, compared: comparison.Comparison | None) -> Iterator[Section]:
    if compared:
        parts = list(methods.drawings(compared)), list(methods.tables(compared))
        yield Section("Methods compared", *parts, warnings=compared.warnings)
    if evidence.summary.empty:
        yield Section("Divergence", [], [tables.conditions(evidence)])
    else:
        yield Section("Divergence", [maps.verdict_bars(evidence)], [])
        yield Section("Maps", list(maps.maps(evidence)), [])
        yield Section("Curves", list(curves.learning_curves(evidence)), [])
        yield Section("Step size", list(curves.step_size_sensitivity(evidence)), [])
        yield Section("Conditions", [], [tables.conditions(evidence)])
        if evidence.runs["diverged_at"].notna().any():
            times = tables.divergence_times(evidence)
            yield Section("Time to divergence", [curves.time_to_divergence(evidence)], [times])
        if len((gaps := differences.compare(evidence)).table):
            yield Section("Paired differences", [differences.drawing(gaps)], [tables.differences(gaps)])
    yield Section("Settings", [], [tables.settings(evidence.results)])
    yield Section("Code", [], about.code_table(evidence.results))


def _write_parts(sections: list[Section], folder: Path) -> None:
    """Each figure and table in every format, and a LaTeX document that holds them all."""
    with writing(folder):
        for stale in [*folder.glob("figures/*.*"), *folder.glob("tables/*.*")]:
            stale.unlink()
    document = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}"]
    document += [r"\usepackage[margin=0.75in]{geometry}", r"\begin{document}"]
    for section in sections:
        for name, caption, figure in section.drawings:
            save_figure(figure, folder / "figures" / name)
            document += [
                r"\begin{figure}[htbp]\centering",
                rf"\includegraphics[width=\linewidth,height=0.85\textheight,keepaspectratio]{{figures/{name}}}",
                rf"\caption{{{latex_text(caption)}}}\label{{fig:{name.replace('_', '-')}}}\end{{figure}}",
            ]
        for table, raw in section.tables:
            for suffix, text in {
                "csv": to_csv(raw),
                "md": to_markdown(table),
                "tex": to_latex(table),
            }.items():
                write_file(
                    folder / "tables" / f"{table.name}.{suffix}", text.encode(errors="backslashreplace")
                )
            document.append(rf"\input{{tables/{table.name}}}")
        document.append(r"\clearpage")
    write_file(folder / "report.tex", "\n".join([*document, r"\end{document}", ""]).encode())


def _read_study(path: Path) -> Study | None:
    if not path.exists():
        return None
    with reading(path), validated(path):
        return Study.model_validate_json(path.read_bytes())


def _template() -> jinja2.Template:
    def inline(path: Path) -> str:
        with reading(path):
            return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"

    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(loader=jinja2.PackageLoader("td_deep.report", "."), **options)
    environment.filters["inline"] = inline
    return environment.get_template("page.html.jinja")
