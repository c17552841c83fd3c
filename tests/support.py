"""Shortcuts that many tests share. Each goes through the product's own code."""

import functools
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import td_deep
from td_deep.core.trees import flatten
from td_deep.runner.plan import assemble
from td_deep.runner.routes import start_engine
from td_deep.sweep.app import read_sweep

CPU = torch.device("cpu")


@functools.cache
def members(overrides):
    return list(assemble(read_sweep(overrides.split()).requests).values())


def blueprint(overrides):
    return members(overrides)[0][0]


def slow(*parameters):
    return pytest.param(*parameters, marks=pytest.mark.slow)


def run_into(out, overrides):
    return td_deep.run([f"out={out}", "quiet=true", *overrides.split()])


def stepped(overrides, route="native", steps=None):
    """An engine that has taken the config's steps, with no results folder."""
    runs = members(overrides)
    engine, timetable = start_engine(runs, CPU, route, False, print), runs[0][0].timetable
    engine.advance(timetable.between(-timetable.offline_steps, timetable.steps if steps is None else steps))
    assert not engine.errors
    return engine


def assert_same_state(first, second, tolerance=1e-9):
    for (path, a), b in zip(flatten(first).items(), flatten(second).values(), strict=True):
        if path != "/stats/track/parts":  # lags an update, but for a frozen run in lockstep
            np.testing.assert_allclose(a.double(), b.double(), rtol=tolerance, atol=tolerance, err_msg=path)


def command(*arguments, cwd, module="td_deep", **environment):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


def assert_same_results(first, second):
    """To the bit."""
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    pd.testing.assert_frame_equal(first.curves, second.curves, check_exact=True)
    for run_id in first.runs["run_id"]:
        np.testing.assert_equal(first.parameters(run_id), second.parameters(run_id))
