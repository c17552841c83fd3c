"""A real browser, and a real TensorBoard for it to look at."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

QUIET = [
    "no-first-run",
    *(f"disable-{part}" for part in ("gpu", "quic", "sync", "background-networking", "component-update")),
]


def start_browser():
    binary = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if binary is None or (driver := shutil.which("chromedriver")) is None:
        pytest.skip("needs chromium and chromedriver on the PATH")
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [
        "headless",
        "window-size=1440,1040",
        "disable-dev-shm-usage",
        *QUIET,
        *["no-sandbox"] * is_root,
    ]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_tensorboard(logdir, *arguments):
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", "--host=127.0.0.1", "--port=0"]
    process = subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True)
    for line in process.stderr:
        if found := re.search(r"http://127\.0\.0\.1:\d+/", line):
            return process, found[0]
    raise AssertionError("TensorBoard did not start")


@pytest.fixture(scope="session")
def browser():
    with start_browser() as driver:
        yield driver


@pytest.fixture
def tensorboard(browser):
    """A log directory to the address of a TensorBoard that serves it."""
    assert "td_deep" in entry_points(group="tensorboard_plugins").names, "install td-deep again"
    processes = []

    def serve(logdir, *arguments):
        process, address = start_tensorboard(logdir, *arguments)
        processes.append(process)
        return address

    yield serve
    browser.get("about:blank")
    for process in processes:
        process.terminate()
        process.communicate()
