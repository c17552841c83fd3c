"""The commands in the README and the docs work. Here they train for a few steps only."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

import td_deep
from td_deep.cli.commands import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:cd (examples/\w+) && )?(?:\./run )?td-deep (.*)", re.MULTILINE)
TRIAD = ["experiment=deadly_triad", "network=linear,mlp", "rule=td,mc", "data=off_policy,on_policy"]
SMALL = ["steps=60", "seeds=1", "diagnostics.snapshots=0"]
ONLY_PLANNED = re.compile(  # other tests run these
    r"experiment=|hydra/launcher=|rule=(pqn|td3|sac|crossq)|problem=pendulum|replay=rollout"
)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page == PAGES[0] else pytest.mark.slow)
        for page in PAGES
        if COMMAND.search(page.read_text())
    ],
    ids=lambda page: page.name,
)
@pytest.mark.ci
def test_commands(td, example, page):
    work, text = example("."), page.read_text()
    shutil.copytree(ROOT / "examples", work / "examples")
    places = {}
    if re.search(r"td-deep (report|export|rerun|bundle)", text):
        results = td_deep.run(
            [*(TRIAD if "td-deep bundle" in text else ["problem=baird"]), *SMALL, "study=null", "quiet=true"]
        )
        run_id = results.runs["run_id"][0]
        places = {"OUT": str(results.path), "RUN_ID": run_id, "ID": run_id}
    for folder, line in COMMAND.findall(text):
        if re.search("hydra/sweeper=optuna|^falsify", line):  # not installed; and tests/falsify runs these
            continue
        words = [places.get(word, word) for word in shlex.split(line.replace("[ID ...]", ""), comments=True)]
        if words[0] not in COMMANDS and "--cfg" not in words:
            words += ["dry_run=true"] if ONLY_PLANNED.search(line) else SMALL
        with contextlib.chdir(work / folder):
            status, _, errors = td(*words)
        assert status == 0, f"{line}: {errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
