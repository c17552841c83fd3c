"""What a study wrote into a results folder, and which of the folder's runs that is about."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from td_deep.results.grid import show
from td_deep.results.results import Results
from td_deep.results.storage import reading, validated
from td_deep.views.report.findings import Finding


class _Stored(BaseModel):
    study: str
    claim: str
    findings: list[Finding]
    runs: list[str] | None = None  # earlier versions did not record them


class Study(NamedTuple):
    study: str
    claim: str
    findings: list[Finding]
    coverage: str  # empty if it is about all the runs
    figures: list[Path]  # one picture, in each format


def read_study(results: Results) -> Study | None:
    path = results.path / "study" / "findings.json"
    if not path.exists():
        return None
    with reading(path), validated(path):
        stored = _Stored.model_validate_json(path.read_bytes())
    figures = sorted(
        each for each in path.parent.iterdir() if each.name in (f"{stored.study}.pdf", f"{stored.study}.png")
    )
    return Study(stored.study, stored.claim, stored.findings, _coverage(results, stored.runs), figures)


def _coverage(results: Results, run_ids: list[str] | None) -> str:
    if run_ids is None:
        return "The study did not record which of these runs it covers. Its command does, if run again."
    is_covered = results.runs["run_id"].isin(run_ids)
    if is_covered.all():
        return ""
    narrower = []
    for key in (*results.grid.telling, "seed"):
        column = results.runs["seed"] if key == "seed" else results.setting(key)
        own = column[is_covered].dropna().drop_duplicates()
        if 0 < len(own) < column.nunique():
            values = f"{own.min()} to {own.max()}" if key == "seed" else ",".join(map(show, own))
            narrower.append(f"{key}={values}")
    which = f": those with {' and '.join(narrower)}" * bool(narrower)
    return (
        f"The study covers {is_covered.sum():,} of the {len(is_covered):,} runs here{which}. "
        "The rest of this report covers all of them."
    )
