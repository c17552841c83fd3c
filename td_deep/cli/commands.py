"""The subcommands of `td-deep`. Each imports what it needs, so that the quick ones stay quick."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from td_deep.core.errors import InputError

DENSE_POINTS = 10_000
EXAMPLES = {
    "analyze": "problem=baird target=hard",
    "board": "outputs/baird",
    "report": "outputs/cartpole --compare rule --tune optimizer.lr",
    "export": "outputs/baird RUN_ID",
    "rerun": "outputs/baird RUN_ID --log-every 1",
    "branch": "outputs/cartpole RUN_ID --at 6000 target=hard",
    "explain": "outputs/cartpole RUN_ID",
    "bundle": "outputs/baird paper.json",
    "verify": "paper.json",
}


def analyze(overrides: list[str], as_json: bool, config_dir: str | None, config_name: str) -> None:
    """Say what exact theory predicts for one condition, without training."""
    from td_deep.sweep.app import read_sweep

    sweep = read_sweep(overrides, config_dir, config_name)
    if len(sweep.requests) > 1:
        raise InputError(f"{(*sweep.swept, 'grid')[0]}: analyze takes one condition, not a sweep")
    from td_deep.tools.analysis import analyze_config

    data, text = analyze_config(sweep.requests[0].config)
    print(json.dumps(data) if as_json else text)


def report(out: list[str], **options: Any) -> None:
    """Write figures, tables and a page on one results folder or several, and compare tuned methods."""
    from td_deep.views.report.page import write_report

    print(write_report(out, **options))


def board(out: str, host: str, port: int | None) -> None:
    """Start TensorBoard on a results folder, or a folder of them, and give the Divergence tab's address."""
    from td_deep.views.tensorboard.board import serve

    serve(out, host, port)


def export(out: str, ids: list[str]) -> None:
    """Give single runs or conditions a TensorBoard run each."""
    from td_deep.views.publishing import export
    from td_deep.views.tensorboard.views import MOST_VIEWS

    export(out, ids)
    print(f"Written to {Path(out, 'tensorboard')}")
    if (count := len(list(Path(out, "tensorboard").glob("*/")))) > MOST_VIEWS:
        print(f"{count:,} runs are over {MOST_VIEWS}, so the Scalars and Text tabs start with none ticked.")


def rerun(
    out: str, run_id: str, log_every: int | None, to: str | None, allow_code: bool, device: str
) -> None:
    """Train one run again, densely logged."""
    from td_deep.results.results import load
    from td_deep.tools.citing.trust import refuse_foreign_code, refuse_watched
    from td_deep.views.console import print_summary

    stored = load(out, [run_id])
    [condition] = stored.conditions.values()
    refuse_watched(condition.config, run_id)
    if not allow_code:
        refuse_foreign_code([condition])
    every = -(-condition.config["steps"] // DENSE_POINTS) if log_every is None else log_every
    config = condition.config | {"diagnostics": condition.config["diagnostics"] | {"log_every": every}}
    folder = Path(to or Path(out, "reruns", f"{run_id}-every-{every}"))
    results = _trainer(allow_code, device)([(config, [int(stored.runs["seed"].iloc[0])])], folder)
    print_summary(results)
    if run_id not in results.stored:
        print("It has another id, since your code or data, or what td_deep makes of them, has changed.")
    raise SystemExit(int((results.runs["verdict"] == "failed").any()))


def branch(
    out: str, run_id: str, at: int, overrides: list[str], config_dir: str | None, allow_code: bool
) -> None:
    """Sweep from a run's state at some step, with other settings."""
    from td_deep.assembly.loading import allow_imports_from
    from td_deep.results.folder import Folder
    from td_deep.tools import branches
    from td_deep.views.console import print_summary

    allow_imports_from([os.getcwd(), *filter(None, [config_dir])] * allow_code)
    results, options = branches.branch(out, run_id, at, overrides, config_dir, allow_code)
    if results is not None:
        Folder(results.path).relate(Path(out))
        with suppress(InputError):  # the parent's folder may be someone else's, and closed to writing
            Folder(out).relate(results.path)
        if not options.quiet:
            print_summary(results)
        raise SystemExit(int((results.runs["verdict"] == "failed").any()))


def explain(as_json: bool, allow_code: bool, config_dir: str | None, **options: Any) -> None:
    """Find by experiment why a run blew up, where it began, until when it could be saved, and by what."""
    from td_deep.assembly.loading import allow_imports_from
    from td_deep.tools.explain import api

    allow_imports_from([os.getcwd(), *filter(None, [config_dir])] * allow_code)
    found = api.explain(allow_code=allow_code, config_dir=config_dir, **options)
    print(json.dumps(found.to_json()) if as_json else found.text)


def bundle(out: str, file: str) -> None:
    """Write the one file that a paper cites."""
    from td_deep.tools.citing.bundle import write_bundle

    citation = write_bundle(out, file)
    print(
        f"Wrote {file}, bundle {citation.id}.", *citation.notes, "", citation.bibtex, citation.latex, sep="\n"
    )


def verify(
    file: str,
    out: str | None,
    conditions: list[str] | None,
    data: str | None,
    allow_code: bool,
    device: str,
    yes: bool,
) -> None:
    """Rerun a bundle, and compare the numbers."""
    from td_deep.results.naming import numbered_folders
    from td_deep.tools.citing.verify import verify

    folder = out or next(path for path in numbered_folders(f"verify-{Path(file).stem}") if not path.exists())
    outcome = verify(file, folder, _trainer(allow_code, device), conditions, allow_code, data, yes)
    print(outcome.text)
    raise SystemExit(outcome.exit_status)


def _trainer(allow_code: bool, device: str) -> Callable[..., Any]:
    """Trains stored configs as they are, whatever conf/ holds today."""

    def train(
        requests: Sequence[tuple[dict[str, Any], Sequence[int]]],
        out: Path,
        memory_gb: float | None = None,
        route: Any = "auto",
    ) -> Any:
        from td_deep.assembly.loading import allow_imports_from
        from td_deep.runner.execute import execute
        from td_deep.runner.options import Options, Request

        allow_imports_from([os.getcwd()] * allow_code)
        return execute(
            [Request(*request) for request in requests],
            Options(out=str(out), device=device, memory_gb=memory_gb, route=route),
        )

    return train


COMMANDS: dict[str, Callable[..., None]] = {
    f.__name__: f for f in (analyze, board, report, export, rerun, branch, explain, bundle, verify)
}


def run_command(name: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        f"td-deep {name}",
        description=COMMANDS[name].__doc__,
        epilog=f"For example: td-deep {name} {EXAMPLES[name]}",
    )
    add = parser.add_argument
    if name == "report":
        add("out", nargs="+", metavar="OUT", help="a results folder")
        add("--compare", metavar="KEY", help="the setting that names the methods, such as rule or variant")
        add("--tune", action="append", metavar="KEY", help="a setting to tune for each; may be repeated")
        add("--metric", metavar="NAME", help="the score; NAME:min or NAME:max for one of your own")
        add("--baseline", metavar="METHOD", help="what the others are set against; default: the first")
        add("--to", metavar="FOLDER", help="default: OUT/report, or for several, the first's comparison/")
    if name == "board":
        add("out", nargs="?", default="outputs", metavar="OUT", help="default: outputs")
        add("--host", default="localhost", help="default: localhost, which only this machine can reach")
        add("--port", type=int, help="default: the first free one from 6006")
    if name in ("export", "rerun", "branch", "explain", "bundle"):
        add("out", metavar="OUT", help="a results folder")
    if name in ("bundle", "verify"):
        add("file", metavar="FILE", help="the bundle")
    if name in ("rerun", "branch", "explain"):
        add("run_id", metavar="RUN_ID", help="from runs.csv")
    if name in ("analyze", "branch"):
        add("overrides", nargs="*", metavar="KEY=VALUE")
    if name in ("analyze", "branch", "explain"):
        add("--config-dir", "-cd", help="a folder with configs of your own")
    if name == "branch":
        add("--at", type=int, required=True, metavar="STEP", help="the last step that is the parent's")
    if name in ("analyze", "explain"):
        add("--json", action="store_true", dest="as_json", help="print numbers instead of words")
    if name == "explain":
        add("--budget", type=float, metavar="SECONDS", help="of trials, as estimated for two cores")
        add("--to", metavar="FOLDER", help="default: OUT/explanations/RUN_ID")
        add("--quiet", action="store_true", help="show no cost and no progress")
    if name == "analyze":
        add("--config-name", "-cn", default="config", help="the top config's name")
    if name == "export":
        add("ids", nargs="+", metavar="ID", help="a run_id or condition from runs.csv")
    if name == "rerun":
        add("--log-every", type=int, metavar="STEPS", help=f"default: enough for {DENSE_POINTS:,} points")
        add("--out", dest="to", metavar="FOLDER", help="default: inside OUT/reruns")
    if name == "verify":
        add("--out", metavar="FOLDER", help="default: a new folder in outputs/")
        add(
            "--condition",
            action="append",
            dest="conditions",
            metavar="ID",
            help="an id or label; may be repeated",
        )
        add("--yes", action="store_true", help="go ahead, whatever the rerun costs")
        add("--data", metavar="FOLDER", help="where the bundle's data files are")
    if name in ("rerun", "branch", "explain", "verify"):
        add("--allow-code", action="store_true", help="import the classes it names, from this folder too")
    if name in ("rerun", "explain", "verify"):
        add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    COMMANDS[name](**vars(parser.parse_intermixed_args(arguments)))
