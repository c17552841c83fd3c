import itertools
import os
import signal
import sys
from pathlib import Path

import pytest
from hydra.core.global_hydra import GlobalHydra
from hypothesis import settings

import td_deep
from td_deep.cli import main

os.environ.setdefault("TD_DEEP_CACHE", str(Path(__file__).parents[1] / ".pytest_cache"))
os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # or the workers wait for each other's spinning threads

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts by ignoring it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow"):  # a case that takes minutes stays out of CI's own round
            item.own_markers = [mark for mark in item.own_markers if mark.name != "ci"]
        elif item.get_closest_marker("ci"):
            item.add_marker("slow")


@pytest.fixture
def train(tmp_path):
    """Overrides in one string to results, each call in a folder of its own."""
    numbers = itertools.count()

    def run(overrides, **options):
        out = tmp_path / f"out{next(numbers)}"
        return td_deep.run([f"out={out}", "quiet=true", "debug=true", *overrides.split()], **options)

    return run


@pytest.fixture
def td(tmp_path, monkeypatch, capsys):
    """Arguments to exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that it is put back

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["td-deep", *map(str, arguments)])
        status = 0
        try:
            main()
        except SystemExit as stop:
            status = stop.code
        GlobalHydra.instance().clear()
        return status, *capsys.readouterr()

    return call
