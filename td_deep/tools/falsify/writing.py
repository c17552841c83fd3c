"""What a search leaves behind: words for the console, a problem file, a diagram and LaTeX."""

import itertools
import json
import os
import pkgutil
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results.storage import write_file
from td_deep.sweep.arguments import quoted_path
from td_deep.tools.analysis import analyze_config
from td_deep.tools.falsify.judge import CONFIRMING_SEEDS
from td_deep.tools.falsify.problems import Small
from td_deep.tools.falsify.search import SearchResult
from td_deep.views.markup import latex_text
from td_deep.views.text import plural

BESIDE = (".pdf", ".png", ".tex")
MEANINGS = {  # of the table's columns
    "target": "Target is the chance of an action under the policy whose values are learned.",
    "behavior": "Behavior is its chance under the policy that acts.",
    "leads to": "A successor's chance is in parentheses where it is below 1.",
}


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


def write_up(
    finding: SearchResult, config: Mapping[str, Any], words: list[str], file: Path | None
) -> Written:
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
    changed: dict[str, float] = {"steps": first.steps}
    if first.lr != config["optimizer"]["lr"]:
        lines.append(
            f"Its features are long, so step sizes begin at {first.lr:g} to move its values no faster."
        )
        config = {**config, "optimizer": config["optimizer"] | {"lr": first.lr}}
        changed["optimizer.lr"] = float(f"{first.lr:.12g}")
    with tempfile.TemporaryDirectory() as folder:
        (scratch := Path(folder, "problem.json")).write_bytes(content)
        given = {**config, "problem": {"_target_": "td_deep.problems.file.ProblemFile", "path": str(scratch)}}
        theory, explanation = analyze_config(given | {"steps": first.steps})
    known = theory["predicted"] != "unknown"
    lines += ["", "Exact theory:", explanation] if known else ["Exact theory has no word on this method."]
    if file is None:
        return Written("\n".join(lines), (), None, theory["predicted"], theory.get("cause"))

    from td_deep.tools.falsify.diagram import draw

    kept = [word for word in words if word.partition("=")[0] not in (*changed, "quiet")]

    def command_for(name: Path) -> str:
        quoted = str(name) if re.fullmatch(r"[\w./-]+", str(name), re.ASCII) else quoted_path(name)
        settings = {"problem.path": quoted, "dtype": "float64", **changed, "seeds": CONFIRMING_SEEDS}
        return shlex.join(["td-deep", *kept, *(f"{key}={value}" for key, value in settings.items())])

    def texts(name: Path) -> dict[Path, bytes]:
        latex = _latex(problem, config, kept, evidence, command_for(name), name.stem)
        return {name: content, name.with_suffix(".tex"): latex.encode()}

    file = _free_name(file, texts)
    for name, text in texts(file).items():
        write_file(name, text, key="file")
    command = command_for(file)
    draw(problem, _is_control(config), [file.with_suffix(suffix) for suffix in BESIDE[:2]])
    files = (file, *map(file.with_suffix, BESIDE))
    lines += ["", f"Wrote {', '.join(map(str, files))}. To see it diverge:", f"  {command}"]
    return Written("\n".join(lines), files, command, theory["predicted"], theory.get("cause"))


def size_of(size: tuple[int, int, int]) -> str:
    return f"{plural(size[0], 'state')}, {plural(size[1], 'action')} and {plural(size[2], 'feature')}"


def _is_control(config: Mapping[str, Any]) -> bool:
    return bool(pkgutil.resolve_name(config["rule"]["_target_"]).control)


def _free_name(file: Path, texts: Callable[[Path], dict[Path, bytes]]) -> Path:
    """Nothing is written over, unless it is this same finding for this same method."""
    names = (
        file if number == 1 else file.with_stem(f"{file.stem}-{number}") for number in itertools.count(1)
    )
    return next(
        name
        for name in names
        if all(each.is_file() and each.read_bytes() == text for each, text in texts(name).items())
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


def _latex(
    problem: Small, config: Mapping[str, Any], words: list[str], evidence: list[str], command: str, name: str
) -> str:
    header, *rows = (
        " & ".join(latex_text(cell).replace("-", "$-$") for cell in row) + r" \\"
        for row in _rows(problem, config)
    )
    groups = ("rule", "network", "optimizer", "target", "replay")
    fields = [
        word.lstrip("+") for word in words if word.lstrip("+").startswith(tuple(f"{g}." for g in groups))
    ]
    method = ", ".join([*(f"{group} {config[group].get('name')}" for group in groups), *fields])
    meanings = " ".join(MEANINGS[column] for column in _rows(problem, config)[0] if column in MEANINGS)
    label = re.sub(r"[^A-Za-z0-9]+", "-", name)
    caption = (
        f"A problem of {size_of(problem.size)} on which values diverge ({latex_text(method)}), with "
        rf"discount $\gamma = {config['gamma']:g}$ and initial weights ${_vector(problem.initial_weights)}$. "
        f"Episodes start in each state alike. {meanings} Diverged: {'; '.join(evidence)}."
    )
    lines = [
        f"% Needs booktabs. To reproduce: {' '.join(command.splitlines())}",
        r"\begin{table}[htbp]\centering\small",
        rf"\caption{{{caption}}}\label{{tab:{label}}}",
        rf"\smallskip\begin{{tabular}}{{{'l' * (header.count('&') + 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
