"""What `auto` chooses where there are GPUs, and packs side by side."""

import types

import pytest
import torch

from td_deep.training import local, routes
from td_deep.training.options import Options
from tests.support import assert_same_results, blueprint


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(multi_processor_count=132)
    )


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("config", "runs", "chosen"),
    [
        ("problem=tsitsiklis_van_roy network=mlp replay=uniform steps=2000", 64, "cpu native"),
        ("problem=cartpole steps=1000000", 16, "cpu native"),
        ("problem=cartpole steps=200000", 1024, "cuda:1 native"),
        ("problem=cartpole network.width=1024 batch_size=256 steps=100000", 2, "cuda:1 compiled"),
    ],
)
def test_auto_takes_a_gpu_only_where_it_repays_its_start(config, runs, chosen):
    assert " ".join(map(str, routes.choose(blueprint(config), runs, Options(), number=3))) == chosen


@pytest.mark.usefixtures("two_gpus")
def test_a_large_cohort_is_spread_over_the_gpus():
    device = torch.device("cuda:0")
    assert [routes.fewest_packs(device, runs, Options()) for runs in (100, 200, 2000)] == [1, 2, 4]
    assert routes.fewest_packs(device, 200, Options(device="cuda:0")) == 1


def test_packs_side_by_side_give_what_they_give_in_turn(train, monkeypatch):
    config = "problem=baird rule=td,tdc seeds=3 pack_size=2 steps=500"
    together = train(config)
    monkeypatch.setattr(local, "_is_sociable", lambda _: False)
    assert_same_results(together, train(config))
