"""The first screen, the Divergence tab and the report, as a reader meets them."""

import base64
import io
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from td_deep.report.page import write_report
from td_deep.results.folder import Folder
from td_deep.results.overview import VERDICT_COLORS
from tests.results.synthetic import filled, grid, pack, under_way

ui = pytest.importorskip("selenium.webdriver.support.ui", reason="needs selenium")
pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=window.top.harmed=1><b>x"
FIND_FRAME = """
const find = (root) => {
  for (const node of root.querySelectorAll("*")) {
    const found = node.tagName === "IFRAME" ? node : node.shadowRoot && find(node.shadowRoot);
    if (found) return found;
  }
};
return find(document);"""


def until(browser, found):
    return ui.WebDriverWait(browser, 90, 0.1).until(lambda _: found())


def shown(browser, selector):
    return until(browser, lambda: browser.find_elements("css selector", selector))


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
    return browser.execute_script(script, selector)


def open_tab(browser, address):
    browser.get("about:blank")
    browser.get(f"{address}#td_deep")
    browser.switch_to.frame(until(browser, lambda: browser.execute_script(FIND_FRAME)))
    shown(browser, ".cell")


def first_screen(browser, address):
    """Its first picture, which must be whole and in view, and the names in the list of runs."""

    def is_loaded():
        browser.get(address)
        shown(browser, "app-header")
        script = "return fetch('data/plugin/timeseries/tags').then((response) => response.text())"
        return "0_verdicts" in browser.execute_script(script)

    until(browser, is_loaded)
    browser.get(address)
    picture = shown(browser, "image-card img")[0]
    until(browser, lambda: picture.get_property("naturalWidth"))
    assert picture.rect["y"] + picture.rect["height"] < browser.execute_script("return innerHeight")
    assert picture.rect["height"] == picture.get_property("naturalHeight")
    assert texts(browser, "image-card .tag")[0].startswith("0_verdicts")
    pixels = np.array(Image.open(io.BytesIO(picture.screenshot_as_png)).convert("RGB"))
    return pixels, until(browser, lambda: texts(browser, "runs-data-table tb-data-table-content-row"))


def marks(pixels, verdict):
    """How many marks of this verdict are in the margin, where the legend has one too."""
    colored = (pixels[:, 2] == ImageColor.getrgb(VERDICT_COLORS[verdict])).all(-1)
    return np.sum(colored[1:] & ~colored[:-1])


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
    pixels, runs = first_screen(browser, address)
    assert marks(pixels, "diverged") == 3
    assert all(name.startswith("! ") and "3 of 4 diverged" in name for name in runs[:2])

    open_tab(browser, address)
    assert texts(browser, "h1") == ["baird: 2 of 4 conditions have diverged runs"]
    assert texts(browser, ".cell") == ["", "3/4", "", "3/4"]
    shown(browser, ".cell")[3].click()
    until(browser, lambda: MARKUP in "".join(texts(browser, "#condition h2")))
    assert texts(browser, "#condition p")[0] == "3 of 4 diverged at step 30"
    assert MARKUP in texts(browser, ".config")[0]
    assert texts(browser, ".seed td")[:5] == ["0", "diverged", "30", "22026", "11013"]
    shown(browser, ".seed")[0].click()
    words = shlex.split(shown(browser, ".command")[0].text)
    assert words[:3] + words[4:6] == ["td-deep", "branch", str(out), "--at", "10"]
    assert texts(browser, "#run .reading")[0] == "step 100: 22026"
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
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.parametrize("loader", ["true", "false"])
def test_ten_thousand_runs(browser, tensorboard, tmp_path, loader):
    axes = {"gamma": [step / 50 for step in range(50)], "optimizer.lr": [step / 9 for step in range(10)]}
    filled(tmp_path, grid(axes), range(20), curve=by_step_size).publish()
    address = tensorboard(tmp_path / "tensorboard", f"--load_fast={loader}")
    pixels, runs = first_screen(browser, address)
    assert marks(pixels, "diverged") >= 5
    assert "3 of 20 diverged" in runs[0]
    open_tab(browser, address)
    assert texts(browser, "h1") == ["baird: 50 of 500 conditions have diverged runs"]
    assert len(texts(browser, ".cell")) == 500


@pytest.mark.parametrize("loader", ["true", "false"])
def test_a_running_tensorboard_drops_what_is_no_longer_true(browser, tensorboard, tmp_path, loader):
    conditions = grid({"gamma": [step / 10 for step in range(8)], "optimizer.lr": [1.0]})
    folder = Folder(tmp_path)
    folder.prepare(conditions, [])
    folder.save_progress(under_way(pack("p0", conditions, range(2), curve=by_step_size)))
    folder.publish()
    address = tensorboard(tmp_path / "tensorboard", f"--load_fast={loader}", "--reload_interval=1")
    assert marks(first_screen(browser, address)[0], "diverged") > 4
    verdicts = ["diverged"] + ["recovered"] + ["stable"] * 14
    folder.save(pack("p0", conditions, range(2), curve=by_step_size, verdict=verdicts))
    folder.publish()
    until(browser, lambda: marks(first_screen(browser, address)[0], "diverged") == 2)
    until(browser, lambda: sum(name.startswith("!") for name in first_screen(browser, address)[1]) == 1)
    assert len(texts(browser, "image-card .tag")) == 2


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
            until(browser, lambda: texts(browser, ".total") == ["2 diverged", "2 running"])
            assert texts(browser, "h1") == ["w_2w: 1 of 2 conditions have diverged runs, so far"]
            until(browser, lambda: marks(first_screen(browser, address)[0], "diverged") == 2)
            assert sweep.poll() is None
        finally:
            os.killpg(sweep.pid, signal.SIGKILL)
