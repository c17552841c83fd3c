"""Generated code is compared with a trusted route before it trains, and is cached safely."""

import pytest
import torch

from td_deep.compiler import cache, program
from td_deep.compiler.operators import OPERATORS
from td_deep.runner.routes import start_engine
from tests.compiler.harness import CPU
from tests.support import members

CONFIG = "problem=baird steps=40 seeds=2"
RULE = """
from dataclasses import dataclass
import torch
from td_deep.extend import NStep

@dataclass(frozen=True)
class Squashed(NStep):
    def bootstrap(self, learner, step):
        gain = torch.tensor(2.0)
        gain *= 0.5
        return gain * learner.target(step.next_observation)[:, 0].sin()
"""


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path / "cache"))


def start(config=CONFIG):
    said = []
    return start_engine(members(config), CPU, "native", False, said.append), said


def test_users_code_is_compared_with_eager_pytorch(monkeypatch, tmp_path):
    (tmp_path / "squashed_rule.py").write_text(RULE)
    monkeypatch.syspath_prepend(tmp_path)
    config = f"{CONFIG} rule._target_=squashed_rule.Squashed"
    assert start(config)[0].route == "native"
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path / "other"))
    monkeypatch.setitem(OPERATORS, "aten.sin.default", OPERATORS["aten.cos.default"])
    engine, [said] = start(config)
    assert engine.route == "eager"
    assert "differs from the CPU's eager route" in said


def test_a_run_that_is_soon_over_is_still_compared_and_raises_no_false_alarm(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    assert (
        start("problem=random_walk rule=mc rule.first_visit=true episodes=2 steps=500")[0].route == "native"
    )
    monkeypatch.setitem(OPERATORS, "aten.sub.Tensor", OPERATORS["aten.add.Tensor"])
    assert start("problem=w_2w optimizer.lr=1000 steps=500")[0].route == "eager"


@pytest.mark.ci
def test_nor_does_a_tie_between_actions_that_rounding_decides(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    config = "problem=gymnasium problem.id=tests.problems.flat:Flat-v0 network=tabular rule=c51 steps=3000"
    assert start(f"{config} rule.low=-10 rule.high=10 gamma=0.95 optimizer.lr=0.03")[1] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_nor_does_a_bias_before_batch_norm_whose_gradient_is_all_rounding(monkeypatch, seed):
    monkeypatch.setattr(torch, "__version__", f"3.0.{seed}")
    config = "problem=pendulum rule=crossq network.layers=[32,32] batch_size=32 optimizer.lr=0.003 steps=300"
    assert start(f"{config} replay.warmup=100 seed={seed}")[1] == []


def test_an_untested_release_of_pytorch_is_compared_with_eager(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    monkeypatch.setitem(OPERATORS, "aten.sub.Tensor", OPERATORS["aten.add.Tensor"])
    assert start()[0].route == "eager"


def test_the_cache_serves_other_settings_and_mends_a_damaged_entry(monkeypatch):
    compilations, usual = [], program.compiled
    monkeypatch.setattr(program, "compiled", lambda *args: compilations.append(1) or usual(*args))
    first = start()[0].program
    assert start(f"{CONFIG} seeds=5 optimizer.lr=0.3 gamma=0.5")[0].program.key == first.key
    assert len(compilations) == 1
    entry = cache.folder() / first.key
    entry.write_bytes(entry.read_bytes()[:-9])
    assert start()[0].program.code == first.code
    assert len(compilations) == 2


def test_the_cache_is_bounded_and_optional(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MOST_BYTES", 300)
    for name in "abcde":
        cache.write(name, bytes(100))
    assert sum(cache.read(name) is not None for name in "abcde") == 2
    (tmp_path / "file").touch()
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path / "file"))
    assert start()[0].route == "native"
