"""`td-deep explain`, from the checks of its input to its page."""

import json
import math
import os
import shlex
from pathlib import Path

from td_deep.core.errors import InputError
from td_deep.results.digits import plural
from td_deep.results.results import load
from td_deep.results.storage import write_file, writing
from td_deep.runner import routes
from td_deep.runner.options import Options
from td_deep.sweep.branches import check_config_dir, overrides_for
from td_deep.tools.explain import growth
from td_deep.tools.explain.candidates import candidates
from td_deep.tools.explain.causes import Inquiry
from td_deep.tools.explain.cures import Clinic
from td_deep.tools.explain.explanation import Explanation
from td_deep.tools.explain.lab import Lab, duration
from td_deep.tools.explain.page import write_page
from td_deep.tools.explain.rescue import rescue
from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.suspects import policy_takes_every_action
from td_deep.tools.explain.theory import theory_of
from td_deep.tools.explain.words import sentences
from td_deep.tools.repeating import trusted_run

_MARK = ".td_deep_explanation"

Folder = str | os.PathLike[str]


def explain(
    out: Folder,
    run_id: str,
    budget: float | None = None,
    to: Folder | None = None,
    device: str = "auto",
    config_dir: str | None = None,
    allow_code: bool = False,
    quiet: bool = False,
) -> Explanation:
    if budget is not None and (isinstance(budget, bool | str) or not 0 < budget < math.inf):
        raise InputError(f"budget: should be a number of seconds above 0, not {budget!r}")
    options = Options(device=device, quiet=quiet, keep_gb=0)
    routes.check_device(options)
    check_config_dir(config_dir)
    results = load(out, [run_id])
    run = trusted_run(results, run_id, allow_code)
    found = Explanation(run_id, run.row["outcome"], run.row["verdict"], float(run.row["followed_peak_ratio"]))
    if math.isnan(run.row["followed_diverged_at"]):
        found.sentences = sentences(found)
        return found

    subject = Subject.of(results, run)
    folder = Path(to).expanduser() if to else results.path / "explanations" / run_id
    lab = Lab(folder, subject.builder, options, budget)
    inquiry = Inquiry(subject, lab)
    inquiry.check_budget()
    _claim(folder)
    usual = inquiry.effort.usual_seconds(inquiry.control)
    lab.say(
        f"Explaining {run_id} takes about {duration(min(usual, budget or usual))} on two cores"
        f"{'; --budget SECONDS sets a limit' * (budget is None)}. The trials are kept in {folder}"
    )
    replayed = _replay(subject, found)
    has_every_action = policy_takes_every_action(subject) or bool(replayed and replayed.data_has_every_action)
    found.blew_up_at, found.where = subject.crossed_at, replayed.growth if replayed else None
    found.control, found.suspects = inquiry.find(has_every_action)
    found.theory = theory_of(subject)

    clinic = Clinic(subject, lab, inquiry.effort, config_dir)
    found.cures, found.score = clinic.treat(candidates(subject, found.causes, found.theory)), clinic.score
    if replayed:
        rescue(clinic)
    if not math.isnan(chance := run.row.get("random_return", math.nan)):
        found.random_return = float(chance)
    _add_commands(found, clinic)
    if lab.left_out:
        found.notes.append(f"The budget left out {plural(len(set(lab.left_out)), 'trial')}.")

    found.cost, found.sentences, found.page = lab.cost(), sentences(found), folder / "index.html"
    write_page(found, subject, lab, replayed.picture if replayed else None, found.page)
    write_file(folder / "explanation.json", json.dumps(found.to_json(), indent=1).encode())
    lab.say(f"{plural(found.cost.runs, 'run')} in {duration(lab.cost().seconds)}.")
    return found


def _claim(folder: Path) -> None:
    """An explanation writes over its page and figures, so it takes no folder that it did not make."""
    with writing(folder, "to"):
        is_free = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
        if not (is_free or (folder / _MARK).exists()):
            raise InputError(f"to: {folder} holds files that are not an explanation; choose another folder")
    write_file(folder / _MARK, b"", "to")


def _replay(subject: Subject, found: Explanation) -> growth.Replayed | None:
    """The trials are of other seeds, so they can be made even if this run does not repeat."""
    if "parent" in subject.stored.config:
        found.notes.append("This run is a branch. The trials have its settings from their first step.")
    try:
        return growth.replay(subject)
    except InputError as reason:
        why = str(reason).removeprefix(f"{subject.run.id}: ").partition(". ")[0]
        found.notes.append(f"Where and until when are not known, since the run {why}.")
        return None


def _add_commands(found: Explanation, clinic: Clinic) -> None:
    if (cure := found.cure) is None:
        return
    subject, own = clinic.subject, ["-cd", clinic.config_dir] if clinic.config_dir else []
    cured = subject.builder.build(clinic.configs[cure.name]).condition
    words = [*overrides_for(cured, clinic.config_dir), f"seed={subject.seed}"]
    found.command = found.command_from_start = shlex.join(["td-deep", *words, *own])
    if cure.last_step is not None:
        place = [str(subject.results.path), subject.run.id, "--at", str(cure.last_step)]
        own += ["--allow-code"] * subject.names_code
        found.command = shlex.join(["td-deep", "branch", *place, *cure.overrides, *clinic.horizon, *own])
