import itertools
import shutil
import sys

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from td_deep.core.locations import CONF
from td_deep.runner.options import Options
from td_deep.runner.plan import assemble, make_packs
from td_deep.sweep.app import read_sweep


def requests(overrides, **options):
    return read_sweep(overrides.split(), **options).requests


def ids(overrides):
    return list(assemble(requests(overrides)))


def plan(overrides, **options):
    return make_packs(assemble(requests(overrides)), Options(device="cpu", **options), {})


def test_expansion_equals_hydras_own_composition_of_every_point():
    axes = {"problem": ["baird", "cartpole"], "optimizer": ["sgd", "adam"], "gamma": ["0.5", "0.9"]}
    fixed = [
        "optimizer.ridge=${gamma}",
        "+vars.every=3",
        "train_every=${vars.every}",
        "exploration={start:0.5}",
    ]
    expanded = read_sweep([f"{key}={','.join(values)}" for key, values in axes.items()] + fixed).requests
    with initialize_config_dir(str(CONF), version_base="1.3"):
        for request, values in zip(expanded, itertools.product(*axes.values()), strict=True):
            point = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
            real = OmegaConf.to_container(compose("config", point + fixed), resolve=True)
            assert request.config.pop("variant") is None
            for key, value in request.config.items():
                unnamed = (
                    {k: v for k, v in value.items() if k != "name"} if isinstance(value, dict) else value
                )
                assert unnamed == real[key]
        assert len(requests("seeds=2")) == 1  # inside another Hydra app, too


def test_a_key_applies_to_the_choices_that_have_it():
    assert len(ids("target=none,hard target.period=10,20")) == 3
    assert len(requests("optimizer=sgd,adam optimizer.clip=null")) == 2
    assert ids("target=none,hard target.period=10") == ids("target=none") + ids(
        "target=hard target.period=10"
    )


def test_ids_depend_on_what_affects_the_result_and_on_nothing_else():
    [base] = ids("optimizer.lr=0.001 steps=100000")
    assert ids("optimizer.lr=1e-3 steps=1e5 diagnostics.log_every=5000 device=cpu out=x batch_size=7") == [
        base
    ]
    assert base[0].isalpha()
    for change in ("seed=1", "gamma=0.5", "dtype=float64", "rule.n=2", "divergence_factor=5"):
        assert ids(f"optimizer.lr=0.001 steps=100000 {change}") != [base]


def test_seeds_can_be_counted_listed_or_a_range():
    assert ids("seed=2 seeds=3") == ids("seed=2,3,4") == ids("seed=range(2,5)") == ids("seed=2,3 seeds=2")


def test_a_written_down_grid_is_crossed_with_the_rest(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\n"
        "grid: {short: rule=td rule.n=1, long: ['rule=td', 'rule.n=4,8'], whole: rule=mc}\n"
        "hydra: {sweeper: {params: {gamma: '0.5,0.6', optimizer.lr: 0.3}}}\n"
    )
    configs = [request.config for request in requests("experiment=mine gamma=0.7", config_dir=tmp_path)]
    found = [(c["variant"], c["rule"]["n"], c["gamma"], c["optimizer"]["lr"]) for c in configs]
    assert found == [
        (name, n, 0.7, 0.3) for name, n in [("short", 1), ("long", 4), ("long", 8), ("whole", 1000)]
    ]


def test_numbers_share_a_cohort_and_structure_splits_it():
    numbers = "optimizer.lr=1e-3,1e-4 gamma=0.9,0.99 target=none,hard,polyak rule.n=3,5 replay.exponent=0,1"
    assert (
        plan(
            f"problem=cartpole replay=prioritized rule=double_q,inverse_double_q {numbers} replay.warmup=0,9"
        )[1]
        == 1
    )
    assert plan("problem=cartpole network.width=8,16 optimizer=sgd,adam")[1] == 4


def test_960_runs_in_packs_of_120_make_8_tasks():
    packs, _ = plan("problem=baird optimizer.lr=0.01,0.02,0.03 seeds=320", pack_size=120)
    assert [len(pack.members) for pack in packs] == [120] * 8


@pytest.mark.parametrize("preset", sorted(path.stem for path in (CONF / "experiment").glob("*.yaml")))
@pytest.mark.ci
def test_every_preset_expands(preset):
    sweep = read_sweep([f"+experiment={preset}"])
    assert sweep.name == preset
    assert preset == "league" or (CONF.parent / "experiments" / f"{sweep.options.study}.py").exists()


def test_a_remembered_composition_is_the_same_and_follows_the_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path / "cache"))
    conf = shutil.copytree(CONF, tmp_path / "conf")
    for module in ("composing", "hydra_settings"):
        monkeypatch.setattr(f"td_deep.sweep.{module}.CONF", conf)
    monkeypatch.setattr(sys, "path", list(sys.path))
    first = requests("optimizer=sgd,adam")
    assert (len(list((tmp_path / "cache").glob("*/*"))), requests("optimizer=sgd,adam")) == (2, first)
    file = conf / "optimizer/adam.yaml"
    file.write_text(file.read_text().replace("beta1: 0.9", "beta1: 0.5"))
    assert requests("optimizer=sgd,adam")[1].config["optimizer"]["beta1"] == 0.5
