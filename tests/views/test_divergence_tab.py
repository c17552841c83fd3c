"""The tab's server side, without a browser."""

import shlex
import socket
from argparse import Namespace

import pytest
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

import td_deep
from td_deep.views.tensorboard.plugin import DivergencePlugin
from tests.results.synthetic import condition, filled, grid
from tests.support import command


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
    words = shlex.split(f"{branch['command']} {branch['at']}")
    assert td(*words[1:], "gamma=0.1")[0] == 0
    [family] = ask(out, "/branches", folder=out.name).json
    assert [member["name"] for member in family["members"]] == ["parent", "gamma=0.1"]
    assert dict(family["table"])["outcome"] == ["out of range", "in range"]
    assert family["chart"]["moments"] == [["branched", 14]]


def test_it_finds_the_folders_under_the_log_directory(tmp_path):
    assert not DivergencePlugin(TBContext(logdir=str(tmp_path))).is_active()
    for name in ("a", "deep/b"):
        filled(tmp_path / name, [condition()], [0])
    assert ask(tmp_path, "/folders").json == ["a", "deep/b"]
    assert ask(tmp_path, "/grid", folder="deep/b").json["totals"] == [[["in_range", 1]], [["stable", 1]]]


def test_it_finds_them_wherever_scalars_are_found(tmp_path):
    deep = tmp_path / "logs/x/y/z"
    filled(deep, [condition()], [0]).publish()
    filled(tmp_path / "elsewhere", [condition()], [0]).publish()
    (tmp_path / "logs/link").symlink_to(tmp_path / "elsewhere/tensorboard")
    (tmp_path / "logs/x/loop").symlink_to(tmp_path / "logs")
    assert ask(tmp_path / "logs", "/folders").json == ["link", "x/y/z"]
    assert ask(tmp_path / "logs/link", "/folders").json == ["elsewhere"]
    assert ask(deep / "tensorboard/baird", "/folders").json == ["z"]
    flags = Namespace(logdir_spec=f"one:{deep}/tensorboard,{tmp_path}/elsewhere")
    apps = DivergencePlugin(TBContext(logdir="", flags=flags)).get_plugin_apps()
    assert Client(apps["/folders"]).get("/").json == ["one", "elsewhere"]
    assert Client(apps["/grid"]).get("/?folder=one").json["listed"] == [condition().id]


def test_the_twin_is_the_neighbor_that_differs_most(tmp_path):
    def by_both(condition, seed, points):
        return [1, 99 if condition.config["gamma"] > 0.8 and condition.config["rule"]["n"] == 1 else 1]

    conditions = grid({"rule.n": [1, 5], "gamma": [0.1, 0.5, 0.9]})
    filled(tmp_path, conditions, [0], points=[0, 1], curve=by_both)
    found = ask(tmp_path, "/condition", folder=tmp_path.name, id=conditions[0].id).json
    assert [change for _, change in found["twins"]] == ["gamma=0.9", "gamma=0.5", "rule.n=5"]
    assert [panel["title"] for panel in found["panels"]] == ["gamma=0.1", "gamma=0.9"]
    other = ask(tmp_path, "/condition", folder=tmp_path.name, id=conditions[0].id, twin=conditions[3].id).json
    assert [panel["title"] for panel in other["panels"]] == ["rule.n=1", "rule.n=5"]


@pytest.mark.slow
def test_the_board_refuses_what_it_cannot_serve(td):
    assert td("board", "nowhere")[::2] == (2, "td-deep: nowhere: no such folder\n")
    assert td("board", ".", "--port", "70000")[0] == 2
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("board", ".", "--host=127.0.0.1", f"--port={taken.getsockname()[1]}", cwd=".")
    assert (done.returncode, "already in use" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(("route", "folder"), [("/grid", "../b"), ("/condition", "a"), ("/run", "a")])
def test_what_is_not_there_is_refused(tmp_path, route, folder):
    for name in "ab":
        filled(tmp_path / name, [condition()], [0])
    answer = ask(tmp_path / "a", route, folder=folder, id="nothing")
    assert (answer.status_code, answer.text.startswith("There is no such")) == (400, True)
