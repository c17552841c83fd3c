"""The tab's server side, without a browser."""

import shlex

import pytest
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

import td_deep
from td_deep.results.tensorboard.plugin import DivergencePlugin
from tests.results.synthetic import condition, filled


def ask(logdir, route, **query):
    app = DivergencePlugin(TBContext(logdir=str(logdir))).get_plugin_apps()[route]
    return Client(app).get("/", query_string=query)


def test_the_command_that_it_gives_branches_the_run(td, tmp_path):
    out = tmp_path / "it's (mine), =too"
    assert td("problem=w_2w", "out=first", "quiet=true")[0] == 0
    (tmp_path / "first").rename(out)
    [run_id] = td_deep.load(out).stored
    branch = ask(out / "tensorboard", "/run", folder=out.name, id=run_id).json["branch"]
    assert branch["at"] == 14  # 1.08 ** 14 is the last power that is logged below the root of 10
    words = shlex.split(f"{branch['before']} {branch['at']} {branch['after']}")
    assert td(*words[1:], "gamma=0.1")[0] == 0
    assert td_deep.load(f"{out}-branch").runs["verdict"].item() == "stable"


def test_it_finds_the_folders_under_the_log_directory(tmp_path):
    assert not DivergencePlugin(TBContext(logdir=str(tmp_path))).is_active()
    for name in ("a", "deep/b"):
        filled(tmp_path / name, [condition()], [0])
    assert ask(tmp_path, "/folders").json == ["a", "deep/b"]
    assert ask(tmp_path, "/grid", folder="deep/b").json["totals"] == [["stable", 1]]


@pytest.mark.parametrize(("route", "folder"), [("/grid", "../b"), ("/condition", "a"), ("/run", "a")])
def test_what_is_not_there_is_refused(tmp_path, route, folder):
    for name in "ab":
        filled(tmp_path / name, [condition()], [0])
    answer = ask(tmp_path / "a", route, folder=folder, id="nothing")
    assert (answer.status_code, answer.text.startswith("There is no such")) == (400, True)
