"""Whatever `--cfg job` shows is what trains, or the command is refused."""

import itertools
import json
import os
import sys

import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hypothesis import HealthCheck, Phase, given, reject, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import td_deep
from td_deep.core.locations import CONF
from td_deep.sweep.app import read_sweep

FILES = {
    "conf/mine.yaml": "defaults: [config, _self_]\ngamma: 0.5\nsteps: 77\nvars: {b: 1}",
    "conf/plain.yaml": "defaults: [config, _self_]",
    "conf/rule/tdc.yaml": "_target_: my.TDC",
    "conf/bare.yaml": "gamma: 0.5",
    "conf/problem/loud.yaml": "# @package _global_\ndefaults: [w_2w]\nhydra: {job: {env_set: {A: b}}}",
    "far/optimizer/slow.yaml": "defaults: [sgd]\nlr: 0.003",
    "far/speed/low.yaml": "# @package _global_\ntrain_every: 9",
    "far/speed/high.yaml": "# @package _global_\ntrain_every: 2",
    "watch.py": "import os\nfrom hydra.experimental.callback import Callback\nclass Watch(Callback):\n"
    "    def on_job_end(self, config, job_return, **_):\n"
    "        print('saw', os.environ['RATE'], config.optimizer.lr, len(job_return.return_value.runs))",
}
TEXTS = ["'log (1).csv'", "'a,b'", '"it\'s"', "'007'", "'null'", r"a\,b", "a b", "''", r"'\${gamma}'"]
LINKS = ["${gamma}", "x${optimizer.lr}", "${hydra:runtime.choices.optimizer}", "${hydra:job.name}", "${seed}"]
ANYTHING = [*TEXTS, *LINKS, "1e-3", "int(2.5)", "null", "true", "[1,'a b']", "{x:'1',y:[2]}", "{x:{z:3}}"]
VALUES = {
    "problem": ["baird", "cartpole"],
    "optimizer": ["sgd", "adam", "slow"],
    "+speed": ["low", "high"],
    "gamma": ["0.25", "1"],
    "seed": ["3", "4"],
    "optimizer.lr": ["0.2", "${gamma}"],
    "exploration.start": ["0.3", "0.4"],
    "exploration": ["{start:0.7}", "{end:0.2,start:0}"],
    "++vars.a": ANYTHING,
    "++vars.a.x": ANYTHING,
    "vars.b": ANYTHING,
    "rule._target_": ANYTHING[:-2],
}
overrides = st.sampled_from(list(VALUES)).flatmap(
    lambda key: st.tuples(
        st.just(key), st.lists(st.sampled_from(VALUES[key]), min_size=1, max_size=2, unique=True)
    )
)


def write(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("hydra"))


def as_hydra_has_it(name, words):
    config = compose(name, words, return_hydra_config=True)
    HydraConfig.instance().set_config(config)
    try:
        task = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
        return OmegaConf.to_container(task, resolve=True)
    finally:
        HydraConfig.instance().cfg = None


def check_against_hydra(folder, axes, name):
    axes = [(key, values[: 1 + (number < 2)]) for number, (key, values) in enumerate(axes)]
    points = itertools.product(*([f"{key}={value}" for value in values] for key, values in axes))
    seen = "+rule.seen=${vars}"
    try:
        with initialize_config_dir(str(folder / "conf"), job_name="td-deep", version_base="1.3"):
            search = f"hydra.searchpath=['{CONF}','{folder}/far']"
            expected = [as_hydra_has_it(name, [search, seen, *point]) for point in points]
    except (HydraException, OmegaConfBaseException, ValueError):
        reject()
    words = [f"hydra.searchpath=['{folder}/far']", seen, *(f"{key}={','.join(each)}" for key, each in axes)]
    found = []
    for config, seeds, *_ in read_sweep(words, folder / "conf", name).requests:
        del config["variant"]
        for group in filter(lambda part: isinstance(part, dict), config.values()):
            group.pop("name", None)
        found += [config | {"seed": seed} for seed in seeds]
    expected = [{key: config[key] for key in found[0]} for config in expected]
    assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, expected))


lines = st.lists(overrides, min_size=2, max_size=6, unique_by=lambda pair: pair[0])


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.ci
def test_generated_command_lines(folder, count):
    @settings(max_examples=count, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(lines, st.sampled_from(["plain", "mine"]))
    def check(axes, name):
        check_against_hydra(folder, axes, name)

    check()


def test_the_command_trains_what_it_shows(td, tmp_path, monkeypatch):
    write(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    words = [
        "problem=w_2w",
        "-cd",
        "conf",
        "-cn",
        "mine",
        "optimizer.lr=0.25",
        "out=${hydra:job.name}/${gamma}",
    ]
    shown = yaml.safe_load(td(*words, "-m", "--cfg", "job", "--resolve")[1])
    watched = ["+hydra.job.env_set.RATE=${optimizer.lr}", "+hydra.callbacks.own._target_=watch.Watch"]
    status, said, _ = td(*words, *watched, "--run", "seeds=2")
    assert (status, "saw 0.25 0.25 2" in said, "RATE" in os.environ) == (0, True, False)
    [condition] = td_deep.load(shown["out"]).conditions.values()
    assert (condition.config["steps"], condition.config["gamma"], shown["out"]) == (77, 0.5, "td-deep/0.5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out=runs/${rule.name} rule=td,tdc", "out: holds for a whole launch, but is both 'runs/td' and"),
        ("out=runs/${seed} seed=1,2", "out: holds for a whole launch"),
        ("out=${hydra:job.num}", "${hydra:job.num}: has no value"),
        ("out=???", "Missing mandatory value: out"),
        ("hydra.sweep.dir=here", "say where results go with out="),
        ("hydra.job.chdir=true", "hydra.job.chdir: a run has no folder"),
        ("grid=['hydra.verbose=true']", "a grid cannot set them"),
        ("-cd conf problem=baird,loud", "hydra.job.env_set: holds for a whole launch"),
        ("+hydra.job.env_set.A=${gamma} gamma=0,1", "cannot depend on gamma"),
        ("-cd conf -cn bare", "must begin with `defaults: [config, _self_]`"),
        ("-cd conf rule=td,tdc", "rule/tdc.yaml: has the name of a built-in choice"),
        ("+hydra.job.env_set.A=${gamma} hydra/launcher=joblib", "under a launcher it cannot read"),
        ("-m gamma=0,1 --cfg job", "gamma: --cfg shows one condition"),
        ("--resolve", "--resolve goes with --cfg"),
        ("problem=gymnasium problem.arguments={slippery:1}", "add it with +problem.arguments.slippery=VALUE"),
        ("hydra.job.env_set.A=1", "add it with +hydra.job.env_set.A=VALUE"),
    ],
)
def test_what_cannot_be_honored_gets_one_line(td, tmp_path, line, message):
    status, _, said = td(*line.replace("conf", str(write(tmp_path) / "conf")).split())
    assert (status, said.count("\n")) == (2, 1)
    assert message in said
