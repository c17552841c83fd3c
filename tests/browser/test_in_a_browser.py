"""The first screen, the Divergence tab and the report, as a reader meets them."""

import base64
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest

from td_deep.views.publishing import PublishedFolder, export
from td_deep.views.report.page import write_report
from tests.browser.conftest import SCREEN
from tests.browser.looking import first_screen, in_view, open_tab, shown, texts, until
from tests.results.synthetic import filled, grid, pack, run_id, under_way
from tests.support import command

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=window.top.harmed=1><b>x"


def by_step_size(condition, seed, points):
    return np.exp(points * (condition.config["optimizer"]["lr"] >= 1) * (seed < 3) / 10)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "it's <mine>"
    conditions = grid({"variant": ["plain", MARKUP], "optimizer.lr": [0.1, 1.0]})
    filled(path, conditions, range(4), curve=by_step_size).publish()
    return path


def test_tensorboard_leads_from_the_first_screen_to_a_branch(browser, tensorboard, out):
    address = tensorboard(out / "tensorboard")
    headings, runs = first_screen(browser, address)
    assert ["3 of 4 blew up (median step 30)" in text for text in headings] == [True, True, False, False]
    assert MARKUP in "".join(headings)
    assert all(name.startswith("! 3 of 4 blew up") for name in runs[:2])

    open_tab(browser, address)
    assert texts(browser, "h1") == [
        "baird: 6 of 16 runs blew up within 100 steps, and 6 are still out of range"
    ]
    assert texts(browser, ".cell") == ["0/4", "3/4", "0/4", "3/4"]
    shown(browser, ".cell")[3].click()
    until(browser, lambda: MARKUP in "".join(texts(browser, "#condition h2")))
    assert texts(browser, ".words b")[0] == "3 of 4 blew up (median step 30), 3 still out of range."
    assert MARKUP in texts(browser, ".config")[0]
    assert texts(browser, ".seeds td")[:6] == ["0", "out of range", "30", "22026", "11013", "diverged"]
    shown(browser, ".seeds button")[0].click()
    words = shlex.split(shown(browser, ".command")[0].text)
    assert words[:3] + words[4:] == ["td-deep", "branch", str(out), "--at", "10"]
    assert texts(browser, "#run .reading > span")[:2] == [
        "optimizer.lr=1: 22026 at 100",
        "optimizer.lr=0.1: 1 at 100",
    ]
    shown(browser, "#run svg")[0].click()
    assert shlex.split(texts(browser, ".command")[0])[5] == "50"
    assert not browser.execute_script("return window.top.harmed || document.querySelector('img')")


def test_the_report_shows_every_row_and_keeps_names_as_text(browser, out):
    page = write_report(out, compare="variant", tune=["optimizer.lr"], baseline=MARKUP)
    browser.get(page.as_uri())
    assert texts(browser, "h1") == [out.name]
    assert "problem baird" in texts(browser, ".subject")[0]
    assert MARKUP in texts(browser, "#table-methods td")
    assert "edge of its grid" in texts(browser, ".warning")[0]
    assert {"bound", "threshold", "undecided"} <= set(texts(browser, "dt"))
    assert not browser.execute_script("return window.harmed")
    assert all(picture.get_property("naturalWidth") for picture in shown(browser, "img"))
    hidden = """return [...document.querySelectorAll("html, body *")].filter((node) =>
        node.scrollWidth > node.clientWidth + 1 && node.clientWidth
        || getComputedStyle(node).overflowY === "auto").map((node) => node.tagName)"""
    assert browser.execute_script(hidden) == []
    on_paper = {"width": 720, "height": 960, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", on_paper)
    try:
        assert browser.execute_script(hidden) == []
        assert base64.b64decode(browser.print_page()).startswith(b"%PDF")
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", SCREEN)


@pytest.mark.parametrize("loader", ["true", "false"])
def test_ten_thousand_runs(browser, tensorboard, tmp_path, loader):
    axes = {"gamma": [step / 50 for step in range(50)], "optimizer.lr": [step / 9 for step in range(10)]}
    filled(tmp_path, grid(axes), range(20), curve=by_step_size).publish()
    address = tensorboard(tmp_path / "tensorboard", f"--load_fast={loader}")
    headings, runs = first_screen(browser, address)
    assert all("3 of 20 blew up" in text for text in (headings[0], runs[0]))
    open_tab(browser, address)
    assert texts(browser, "h1")[0].startswith("baird: 150 of 10,000 runs blew up")
    assert len(texts(browser, ".cell")) == 500


@pytest.mark.parametrize("loader", ["true", "false"])
def test_a_running_tensorboard_drops_what_is_no_longer_true(browser, tensorboard, tmp_path, loader):
    conditions = grid({"gamma": [step / 10 for step in range(8)], "optimizer.lr": [1.0]})
    folder = PublishedFolder(tmp_path)
    folder.prepare(conditions, [])
    folder.save_progress(under_way(pack("p0", conditions, range(2), curve=by_step_size)))
    folder.publish()
    address = tensorboard(tmp_path / "tensorboard", f"--load_fast={loader}", "--reload_interval=1")
    assert "2 of 2 blew up so far" in first_screen(browser, address)[0][0]
    folder.save(pack("p0", conditions, range(2), curve=by_step_size))
    folder.publish()
    until(browser, lambda: "so far" not in str(first_screen(browser, address)))
    headings, runs = first_screen(browser, address)
    assert (len(headings), len(runs), "nfinished" in str([headings, runs])) == (8, 9, False)


def test_a_full_board_has_the_divergence_tab_in_view_and_keeps_its_text_after_an_export(
    browser, tensorboard, tmp_path
):
    conditions = grid({"gamma": [step / 50 for step in range(39)], "optimizer.lr": [1.0]})
    filled(tmp_path, conditions, range(2), curve=by_step_size, rich=True).publish()
    assert len(os.listdir(tmp_path / "tensorboard")) == 40
    export(tmp_path, [run_id(conditions[5], 1)])
    address = tensorboard(tmp_path / "tensorboard")
    first_screen(browser, address)
    until(browser, lambda: "IMAGES" in [node.text for node in shown(browser, "plugin-selector [role=tab]")])
    tabs = {node.text: node for node in shown(browser, "plugin-selector [role=tab]")}
    assert {"IMAGES", "HISTOGRAMS", "HPARAMS"} < tabs.keys()  # as many as there can be
    assert in_view(browser, tabs["DIVERGENCE"])
    browser.get("about:blank")
    browser.get(f"{address}#text")
    script = """const read = (root) => [...root.querySelectorAll("*")].flatMap((node) =>
        node.tagName === "PRE" ? [node.textContent] : node.shadowRoot ? read(node.shadowRoot) : []);
        return read(document).join();"""
    until(browser, lambda: "78 of 78 runs blew up" in browser.execute_script(script))


def test_a_target_networks_effect_is_first_and_the_same_in_every_view(browser, tensorboard, tmp_path):
    overrides = "problem=cartpole target=none,hard seeds=8 out=o"
    printed = command(*overrides.split(), cwd=tmp_path, COLUMNS="200").stdout
    rows = {
        line.split()[0]: line.split()[1:]
        for line in printed.splitlines()
        if line.startswith(("none", "hard"))
    }
    (count, _, out, step, peak, greedy, *_), (calm, *_) = rows["none"], rows["hard"]
    assert (count, calm) == ("8/8", "0/8")

    address = tensorboard(tmp_path / "o/tensorboard")
    headings, _ = first_screen(browser, address)
    assert headings[0].startswith(
        f"0.1 target=none: 8 of 8 blew up (median step {step}), {out} still out of range. "
        f"Median peak {peak}, greedy return {greedy}"
    )
    assert headings[1].startswith("0.2 target=hard: 0 of 8 blew up")
    first = next(node for node in shown(browser, ".group-title") if node.text.startswith("0.1"))
    assert (in_view(browser, first), first.rect["height"] <= 42) == (True, True)

    open_tab(browser, address)
    assert texts(browser, ".conditions td")[:6] == ["target=none", count, out, step, peak, greedy]
    assert all(in_view(browser, node) for node in shown(browser, ".conditions td"))
    browser.get(write_report(tmp_path / "o").as_uri())
    assert texts(browser, "#table-outcomes td")[:7] == ["none", *rows["none"][:6]]
    assert all(in_view(browser, node) for node in shown(browser, "#table-outcomes td"))


def test_a_sweep_under_joblib_is_seen_while_it_runs(browser, tensorboard, tmp_path):
    """Its values grow slowly enough that they never overflow, and it would not end for hours."""
    overrides = "problem=w_2w optimizer=adam gamma=0.3,0.9 seeds=2 pack_size=2 steps=100000000000"
    options = (
        f"diagnostics.log_every=2000000 hydra/launcher=joblib hydra.launcher.n_jobs=2 out={tmp_path}/out"
    )
    command = [sys.executable, "-m", "td_deep", *overrides.split(), *options.split()]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as sweep:
        try:
            until(browser, (tmp_path / "out" / "td_deep.json").exists)
            address = tensorboard(tmp_path / "out" / "tensorboard")
            open_tab(browser, address)
            headline = "w_2w: 2 of 4 runs blew up so far, and 2 are still out of range"
            until(browser, lambda: texts(browser, "h1") == [headline])
            assert "is unfinished, with 4 runs still to come" in texts(browser, "#grid .warning")[0]
            until(browser, lambda: "2 of 2 blew up so far" in first_screen(browser, address)[0][0])
            assert sweep.poll() is None
        finally:
            os.killpg(sweep.pid, signal.SIGKILL)
