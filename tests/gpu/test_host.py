"""What the host asks of a GPU, and when `auto` takes one."""

import pytest
import torch

from td_deep.runner import routes
from td_deep.runner.options import Options
from tests.stand_in.host_cost import measure
from tests.support import blueprint, slow


@pytest.mark.parametrize("runs", [64, slow(1024)])
@pytest.mark.ci
def test_the_host_seldom_waits_and_reads_little(runs):
    cost = measure(runs, sleeps=False)
    assert cost.device_seconds == pytest.approx(2)
    assert cost.waits <= 30
    assert cost.read_bytes <= 100e6 * runs / 1024


@pytest.mark.parametrize(
    ("config", "runs", "threads", "chosen"),
    [
        ("problem=tsitsiklis_van_roy network=mlp replay=uniform steps=2000", 64, 16, "cpu native"),
        ("problem=cartpole steps=1000000", 16, 16, "cpu native"),
        ("problem=cartpole", 1024, 16, "cuda:1 native"),
        ("problem=cartpole", 1024, 32, "cuda:1 native"),
        ("problem=cartpole steps=200000", 1024, 64, "cuda:1 native"),
        ("problem=cartpole network.width=1024 batch_size=256 steps=100000", 2, 16, "cuda:1 compiled"),
    ],
)
def test_auto_takes_a_gpu_only_where_it_repays_its_start(
    stand_in, monkeypatch, config, runs, threads, chosen
):
    stand_in(gpus=2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert " ".join(map(str, routes.choose(blueprint(config), runs, Options(), number=3))) == chosen


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("config", "why"),
    [
        ("problem=baird", "idle: the longest pack should take about"),
        ("problem=gymnasium problem.id=CartPole-v1", "idle: the longest pack should take about"),
    ],
)
def test_auto_says_why_it_leaves_a_gpu_idle(td, config, why):
    assert why in td(*config.split(), "dry_run=true")[2]
    assert "idle" not in td(*config.split(), "dry_run=true", "device=cpu")[2]


def test_a_large_cohort_is_spread_over_the_gpus(stand_in):
    stand_in(gpus=2)
    device = torch.device("cuda:0")
    assert [routes.fewest_packs(device, runs, Options()) for runs in (100, 200, 2000)] == [1, 2, 2]
    assert routes.fewest_packs(device, 200, Options(device="cuda:0")) == 1


def test_the_stand_in_refuses_what_a_gpu_would(stand_in):
    gpu = stand_in(gpus=2)
    here, there = (torch.ones(2, device=f"cuda:{index}") for index in range(2))
    with pytest.raises(TypeError):
        here.numpy()
    for other in (there, torch.ones(2)):
        with pytest.raises(RuntimeError, match="same device"):
            torch.stack([here, other])
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(RuntimeError, match="another stream"):
        here.cpu()
    assert (here.tolist(), gpu.counts["waits"], gpu.counts["read_bytes"]) == ([1, 1], 1, 8)
