"""Limits on memory hold, and a console that is closed or plain costs nothing."""

import os
import re
import subprocess
import sys

import pytest

import td_deep
from td_deep.runner.options import Options
from td_deep.runner.plan import assemble, make_packs
from td_deep.sweep.app import read_sweep
from tests.support import command, run_into

WIDE = "problem=cartpole network.width=256 steps=3"
# A child's peak starts at its parent's size, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def packs_of(overrides, elsewhere=False, **options):
    return make_packs(assemble(read_sweep(overrides.split()).requests), Options(**options), {}, elsewhere)[0]


@pytest.mark.parametrize("route", ["native", "eager"])
def test_working_memory_counts_on_every_route(route):
    with pytest.raises(td_deep.InputError, match=r"^memory_gb: one run needs about"):
        packs_of(f"{WIDE} batch_size=2e5", memory_gb=0.1, route=route, device="cpu")
    packs = packs_of(f"{WIDE} batch_size=1000 seeds=200", memory_gb=0.5, route=route, device="cpu")
    assert 0.25e9 < max(pack.bytes for pack in packs) <= 0.5e9


def test_no_limit_is_too_large_and_a_gpu_elsewhere_is_planned_for():
    assert len(packs_of("problem=baird seeds=9", memory_gb=1e300)) == 1
    assert {pack.device.type for pack in packs_of(f"{WIDE} seeds=9", True, device="cuda")} == {"cuda"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
@pytest.mark.parametrize(
    "config",
    [
        f"{WIDE} batch_size=2e4 seeds=3",
        f"{WIDE} batch_size=1e4 seeds=3 route=eager",
        "problem=cartpole replay.capacity=1e6 steps=1e6 episodes=1 seeds=8",
        "problem=breakout replay.capacity=100 steps=4 seeds=200",
    ],
)
def test_a_pack_takes_no_more_than_was_planned(tmp_path, config):
    def peak_and_plan(overrides):
        words = [sys.executable, "-m", "td_deep", *overrides.split(), "memory_gb=1", "verbose=true"]
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *words], cwd=tmp_path, capture_output=True, check=True
        )
        [planned] = re.findall(rb"at most ([\d.]+) MB", done.stderr)
        return int(done.stdout.split()[-1]) / 1000, float(planned)

    (idle, _), (peak, planned) = peak_and_plan(WIDE), peak_and_plan(config)
    assert 0 < peak - idle < planned + 50


@pytest.mark.slow
def test_a_closed_pipe_and_a_narrow_encoding_give_no_traceback(tmp_path):
    run_into(tmp_path / "o", "problem=w_2w steps=20")
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "td_deep", "bundle", "o", "b.json"]
    done = subprocess.run(words, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr, (tmp_path / "b.json").exists()) == (141, b"", True)
    done = command("bundle", "o", "γ.json", cwd=tmp_path, PYTHONIOENCODING="cp1252")
    assert (done.returncode, "\\u03b3.json" in done.stdout) == (0, True)
