"""The page with an explanation's evidence. It is one file, with its pictures inside."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from td_deep.results.digits import number
from td_deep.results.storage import write_file
from td_deep.tools.explain import figures
from td_deep.tools.explain.cures import Attempt, score_in_words
from td_deep.tools.explain.explanation import Explanation
from td_deep.tools.explain.growth import Picture, name_of
from td_deep.tools.explain.lab import Lab, duration
from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.words import SUSPECT_NAMES, counted
from td_deep.views.report.canvas import Drawing
from td_deep.views.style import look, save_figure

FINDINGS = {
    "cause": "a cause",
    "unclear": "unclear",
    "delays": "only put off",
    "not_a_cause": "not supported",
    "untested": "not tested",
    "absent": "does not apply",
}


def write_page(found: Explanation, subject: Subject, lab: Lab, picture: Picture | None, path: Path) -> None:
    with look():
        drawn = {
            each.name: (each.caption, _inline(save_figure(each.figure, path.parent / "figures" / each.name)))
            for each in _drawings(found, subject, lab, picture)
        }
    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(loader=jinja2.PackageLoader("td_deep.tools.explain", "."), **options)
    environment.filters.update(
        number=number, counted=counted, duration=duration, place=name_of, attempt=_cell
    )
    page = environment.get_template("page.html.jinja").render(
        found=found,
        drawn=drawn,
        label=subject.results.label(subject.stored.id),
        seed=subject.seed,
        names=SUSPECT_NAMES,
        findings=FINDINGS,
        score=score_in_words(found.score or ""),
    )
    write_file(path, page.encode(errors="backslashreplace"))


def _drawings(found: Explanation, subject: Subject, lab: Lab, picture: Picture | None) -> Iterator[Drawing]:
    threshold = subject.settings.training.divergence_factor
    yield figures.trials(found, lab.runs, threshold)
    if picture and found.where:
        yield figures.values(picture, threshold)
        yield figures.layers(picture, [layer.name for layer in found.where.layers])
    if found.cure and found.cure.branches:
        yield figures.branches(found.cure, subject.run, lab.runs, threshold)


def _inline(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _cell(attempt: Attempt | None) -> tuple[str, str]:
    """What happened, and the score."""
    if attempt is None:
        return "", ""
    return counted(attempt.tally), "" if attempt.score is None else number(attempt.score)
