"""`td-deep report`: one page to read, and figures and tables for a paper."""

import base64
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import pandas as pd
from pydantic import BaseModel

from td_deep.core.errors import InputError
from td_deep.report import comparisons, curves, tables
from td_deep.report.canvas import Drawing
from td_deep.report.differences import compare
from td_deep.report.evidence import Evidence
from td_deep.report.markup import Table, latex_text, to_latex, to_markdown
from td_deep.report.style import VERDICT_COLORS, look, save_figure
from td_deep.report.text import failures, plural
from td_deep.results.provenance import environments
from td_deep.results.results import load
from td_deep.results.spreadsheet import to_csv
from td_deep.results.storage import Scratch, reading, validated, write_file, writing

MOST_PAGE_ROWS = 200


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


def write_report(out: str | os.PathLike[str]) -> Path:
    """Write OUT/report/, and return its page."""
    results = load(out)
    if not results.stored:
        raise InputError(f"{results.path}: has no finished runs to report")
    evidence, folder = Evidence(results), results.path / "report"
    study = _read_study(results.path / "study" / "findings.json")
    with Scratch(results.path).lock("report"), look():
        sections = [section for section in _sections(evidence) if section.drawings or section.tables]
        _write_parts(sections, folder)
        page = _template().render(
            title=study.study if study else results.path.resolve().name,
            study=study,
            study_figures=sorted((results.path / "study").glob("*.png")),
            size=f"{plural(len(results.runs), 'run')} of {plural(len(results.conditions), 'condition')}",
            verdicts=results.runs["verdict"].value_counts().to_dict(),
            colors=VERDICT_COLORS,
            failures=failures(results, MOST_PAGE_ROWS),
            sections=sections,
            figures=folder / "figures",
            most_rows=MOST_PAGE_ROWS,
            environments=environments(results.provenance),
        )
        write_file(folder / "index.html", page.encode(errors="backslashreplace"))
    return folder / "index.html"


def _sections(evidence: Evidence) -> Iterator[Section]:
    if evidence.summary.empty:
        yield Section("Divergence", [], [tables.conditions(evidence)])
    else:
        yield Section("Divergence", [comparisons.share_diverged(evidence)], [tables.conditions(evidence)])
        yield Section("Curves", list(curves.learning_curves(evidence)), [])
        if evidence.runs["diverged_at"].notna().any():
            times = tables.divergence_times(evidence)
            yield Section("Time to divergence", [curves.time_to_divergence(evidence)], [times])
        yield Section("Heat maps", list(comparisons.heat_maps(evidence)), [])
        yield Section("Step size", list(curves.step_size_sensitivity(evidence)), [])
        compared = compare(evidence)
        if len(compared.table):
            drawing = comparisons.paired_differences(compared)
            yield Section("Paired differences", [drawing], [tables.differences(compared)])
    yield Section("Settings", [], [tables.settings(evidence.results)])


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
