"""What a search leaves behind: words for the console, a problem file, a diagram and LaTeX."""

import itertools
import json
import os
import pkgutil
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from td_deep.assembly.analysis import analyze_config
from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.falsify.judge import CONFIRMING_SEEDS, FAR
from td_deep.falsify.limits import Limits
from td_deep.falsify.problems import Small
from td_deep.falsify.search import Finding, Record
from td_deep.report.markup import latex_text
from td_deep.report.text import plural
from td_deep.results.storage import write_file
from td_deep.sweep.arguments import quoted_path

BESIDE = (".pdf", ".png", ".tex")


class Written(NamedTuple):
    text: str
    files: tuple[Path, ...]
    command: str | None
    predicted: str
    cause: str | None


def check_name(file: Path) -> None:
    if file.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise InputError(f"file: {file} should end in .json or .yaml")
    existing = next(folder for folder in file.resolve().parents if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"file: cannot write in {existing}")


def nothing_found(record: Record, limits: Limits) -> str:
    families = dict.fromkeys(family for family, _ in record.tried)
    lines = [
        f"No counterexample in {record.tried.total():,} problems, in {record.seconds:.0f} s. They had up to "
        f"{plural(limits.states, 'state')} and {plural(limits.features, 'feature')}, but for the known ones:"
    ]
    for family in families:
        counts = (f"{count:,} {how}" for (each, how), count in record.tried.items() if each == family)
        lines.append(f"  {family}: {', '.join(counts)}")
    lines.append(
        f"The closest ended at {record.closest:.3g} times what its initial weights and rewards explain; "
        f"{FAR:g} times is needed."
    )
    if record.too_large_a_step:
        lines.append(
            f"Set aside: {record.too_large_a_step:,} that went that far, but not at a smaller step size "
            "or on other seeds."
        )
    return "\n".join([*lines, "This is no proof that there is none."])


def write_up(finding: Finding, config: Mapping[str, Any], words: list[str], file: Path | None) -> Written:
    problem, first = finding.problem, finding.confirmations[0]
    content = _document(problem).encode()
    lines = [
        f"It has {size_of(problem.size)}; it began as {finding.origin}, with {size_of(finding.first_size)}."
    ]
    lines += [f"  {'  '.join(cells).rstrip()}" for cells in _aligned(_rows(problem, config))]
    lines.append(f"The initial weights are {_vector(problem.initial_weights)}, and γ is {config['gamma']:g}.")
    evidence = [
        f"{each.diverged} of {CONFIRMING_SEEDS} seeds at step size {each.lr:g}, within {each.steps:,} steps"
        for each in finding.confirmations
    ]
    lines.append(f"Diverged in float64: {'; '.join(evidence)}.")
    with tempfile.TemporaryDirectory() as folder:
        (scratch := Path(folder, "problem.json")).write_bytes(content)
        given = {**config, "problem": {"_target_": "td_deep.problems.file.ProblemFile", "path": str(scratch)}}
        theory, explanation = analyze_config(given | {"steps": first.steps})
    known = theory["predicted"] != "unknown"
    lines += ["", "Exact theory:", explanation] if known else ["Exact theory has no word on this method."]
    if file is None:
        return Written("\n".join(lines), (), None, theory["predicted"], theory.get("cause"))

    from td_deep.falsify.diagram import draw

    file = _free_name(file, content)
    quoted = str(file) if re.fullmatch(r"[\w./-]+", str(file), re.ASCII) else quoted_path(file)
    settings = [
        f"problem.path={quoted}",
        "dtype=float64",
        f"steps={first.steps}",
        f"seeds={CONFIRMING_SEEDS}",
    ]
    command = shlex.join(["td-deep", *(word for word in words if not word.startswith("steps=")), *settings])
    write_file(file, content, key="file")
    write_file(file.with_suffix(".tex"), _latex(problem, config, evidence, command).encode(), key="file")
    draw(problem, _is_control(config), [file.with_suffix(suffix) for suffix in BESIDE[:2]])
    files = (file, *map(file.with_suffix, BESIDE))
    lines += ["", f"Wrote {', '.join(map(str, files))}. To see it diverge:", f"  {command}"]
    return Written("\n".join(lines), files, command, theory["predicted"], theory.get("cause"))


def size_of(size: tuple[int, int, int]) -> str:
    return f"{plural(size[0], 'state')}, {plural(size[1], 'action')} and {plural(size[2], 'feature')}"


def _is_control(config: Mapping[str, Any]) -> bool:
    return bool(pkgutil.resolve_name(config["rule"]["_target_"]).control)


def _free_name(file: Path, content: bytes) -> Path:
    """Nothing is written over, unless it is this same finding."""
    names = (
        file if number == 1 else file.with_stem(f"{file.stem}-{number}") for number in itertools.count(1)
    )
    return next(
        name
        for name in names
        if (name.is_file() and name.read_bytes() == content)
        or not any(each.exists() for each in (name, *map(name.with_suffix, BESIDE)))
    )


def _document(problem: Small) -> str:
    """JSON, which is YAML too."""
    model = problem.model()
    tables: dict[str, Any] = {"transitions": model.transitions, "rewards": model.rewards[..., 0]}
    if model.actions == 1:
        tables = {name: table[:, 0] for name, table in tables.items()}
    names = ["features", "initial_weights", "initial_values", "behavior_policy", "state_weights"]
    tables |= {name: getattr(model, name) for name in names + ["target_policy"] * (model.actions > 1)}
    tables["terminal"] = np.flatnonzero(model.terminal) if problem.ends else None
    lines = [
        f'  "{name}": {json.dumps(_tidy(table.tolist()))}'
        for name, table in tables.items()
        if table is not None
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _tidy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tidy, value))
    return int(value) if value == int(value) else float(f"{value:.15g}")


def _vector(numbers: Array) -> str:
    text = ", ".join(f"{number + 0.0:.4g}" for number in numbers)
    return f"({text})" if len(numbers) > 1 else text


def _rows(problem: Small, config: Mapping[str, Any]) -> list[list[str]]:
    """A header, and a row for each state and action."""
    states, actions, _ = problem.size
    names = [*map(str, range(states)), "end"]
    per_action = {"target": None if actions == 1 or _is_control(config) else problem.target_policy}
    per_action |= {"behavior": problem.behavior_policy, "reward": problem.rewards}
    rows = []
    for state, action in np.ndindex(states, actions):
        cells = {"state": names[state], "features": _vector(problem.features[state])}
        if problem.state_weights is not None:
            cells["share of updates"] = f"{problem.state_weights[state]:.4g}"
        cells = cells if action == 0 else dict.fromkeys(cells, "")
        cells |= {"action": str(action)} if actions > 1 else {}
        cells |= {
            name: f"{table[state, action] + 0.0:.4g}"
            for name, table in per_action.items()
            if table is not None
        }
        moves = zip(names, problem.transitions[state, action], strict=True)
        cells["leads to"] = ", ".join(
            name + f" ({chance:.4g})" * bool(chance < 1) for name, chance in moves if chance > 0
        )
        rows.append(cells)
    return [list(rows[0]), *(list(cells.values()) for cells in rows)]


def _aligned(rows: list[list[str]]) -> Iterator[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ([cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows)


def _latex(problem: Small, config: Mapping[str, Any], evidence: list[str], command: str) -> str:
    header, *rows = (
        " & ".join(latex_text(cell).replace("-", "$-$") for cell in row) + r" \\"
        for row in _rows(problem, config)
    )
    method = ", ".join(
        f"{name} {config[name].get('name')}" for name in ("rule", "network", "optimizer", "target", "replay")
    )
    caption = (
        f"A problem of {size_of(problem.size)} on which values diverge ({latex_text(method)}), with "
        rf"$\gamma = {config['gamma']:g}$ and initial weights ${_vector(problem.initial_weights)}$. "
        f"Episodes start in each state alike. Diverged: {'; '.join(evidence)}."
    )
    lines = [
        f"% Needs booktabs. To reproduce: {' '.join(command.splitlines())}",
        r"\begin{table}[htbp]\centering\small",
        rf"\caption{{{caption}}}\label{{tab:counterexample}}",
        rf"\smallskip\begin{{tabular}}{{{'l' * (header.count('&') + 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
