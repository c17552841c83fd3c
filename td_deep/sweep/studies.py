"""A study is a module with a `CLAIM`, and two functions of saved results: `check` and `figure`."""

import importlib
import importlib.util
import json
import sys
import textwrap
from types import ModuleType

from td_deep.core.errors import InputError
from td_deep.core.locations import EXPERIMENTS
from td_deep.results.results import Results
from td_deep.results.storage import Scratch

PACKAGE = "td_deep.experiments"


def load_study(name: str) -> ModuleType:
    """One that comes with td_deep, or else a module of the user's."""
    if name.isidentifier() and (EXPERIMENTS / f"{name}.py").exists():
        if PACKAGE not in sys.modules:
            spec = importlib.util.spec_from_file_location(PACKAGE, EXPERIMENTS / "__init__.py")
            assert spec is not None
            sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        name = f"{PACKAGE}.{name}"
    try:
        study = importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"study: cannot import {name}: {error}") from error
    if missing := [part for part in ("CLAIM", "check", "figure") if not hasattr(study, part)]:
        raise InputError(f"study: {name} does not define {missing[0]}")
    return study


def conclude(name: str, results: Results) -> str:
    """Write the study's findings and figure into the results folder, and say what they are."""
    from td_deep.views.style import look, save_figure

    study, folder = load_study(name), results.path / "study"
    try:
        findings = study.check(results)
        with look():
            figure = study.figure(results)
    except (LookupError, InputError) as error:
        return f"The study {name} was not checked: these runs lack a part of its grid ({error})."
    path = save_figure(figure, folder / name)
    record = {
        "format": 1,
        "study": name,
        "claim": study.CLAIM,
        "findings": [finding._asdict() for finding in findings],
        "runs": list(results.stored),
    }
    Scratch(results.path).write_text(folder / "findings.json", json.dumps(record, indent=2))
    lines = [textwrap.fill(f"Claim: {study.CLAIM}", 100)]
    for finding in findings:
        text = f"{finding.statement} ({finding.evidence})"
        lines.append(
            textwrap.fill(text, 100, initial_indent=f"  {finding.outcome:<14}", subsequent_indent=" " * 16)
        )
    return "\n".join([*lines, f"Figure: {path}"])
