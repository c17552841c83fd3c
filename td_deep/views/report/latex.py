"""The report as one LaTeX document, which reads its figures and tables from their files."""

from collections.abc import Iterable, Iterator

from td_deep.views.markup import latex_text
from td_deep.views.report.contents import Contents
from td_deep.views.report.study import Study

_PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\usepackage[margin=0.75in]{geometry}
\setlength{\parindent}{0pt}\setlength{\parskip}{0.6em}\sloppy
\begin{document}"""


def document(contents: Contents) -> str:
    return "\n".join([_PREAMBLE, *_body(contents), r"\end{document}", ""])


def _body(contents: Contents) -> Iterator[str]:
    yield rf"\section*{{\LARGE {latex_text(contents.title)}}}"
    yield _paragraph("; ".join(f"{key}: {values}" for key, values in contents.subject.items()))
    yield from _warnings(contents.warnings)
    yield _paragraph("", contents.headline)
    if contents.study:
        yield from _study(contents.study)
    yield rf"\input{{tables/{contents.lead[0].name}}}"
    yield from (_paragraph(failure, "Failure.") for failure in contents.failures)
    for section in contents.sections:
        yield rf"\clearpage\section*{{{latex_text(section.title)}}}"
        yield from _warnings(section.warnings)
        yield from (_figure(drawing.name, drawing.caption) for drawing in section.drawings)
        yield from (rf"\input{{tables/{table.name}}}" for table, _ in section.tables)
    yield r"\clearpage\section*{Terms}"
    yield from (_paragraph(meaning, f"{term}:") for term, meaning in contents.terms.items())


def _study(study: Study) -> Iterator[str]:
    yield _paragraph(study.claim, "Claim.")
    yield from _warnings(filter(None, [study.coverage]))
    for finding in study.findings:
        yield _paragraph(f"{finding.statement} ({finding.evidence})", f"{finding.outcome.capitalize()}.")
    if study.figures:
        yield _figure("study", f"{study.claim} {study.coverage}".strip())


def _warnings(texts: Iterable[str]) -> Iterator[str]:
    return (_paragraph(text, "Warning.") for text in texts)


def _paragraph(text: str, bold: str = "") -> str:
    return (rf"\textbf{{{latex_text(bold)}}} " if bold else "") + f"{latex_text(text)}\n"


def _figure(name: str, caption: str) -> str:
    lines = [
        r"\begin{figure}[!htbp]\centering",
        rf"\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{{figures/{name}}}",
        rf"\caption{{{latex_text(caption)}}}\label{{fig:{name.replace('_', '-')}}}\end{{figure}}",
    ]
    return "\n".join(lines)
