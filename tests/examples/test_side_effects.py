"""What tracing cannot carry is refused on every route, and all that a run computes is in its id."""

import importlib
import os
import subprocess
import sys
import textwrap
import types

import pytest

import td_deep
from td_deep.extend import InputError
from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep

RULE = """
import functools, importlib, itertools, os, random, time
from dataclasses import dataclass, field
import numpy as np
import torch
from td_deep.extend import NStep
{top}

@dataclass(frozen=True)
class Mine(NStep):
    notes = []

    def bootstrap(self, learner, step):
        global CALLS
        gain = 1.0
        {line}
        return gain * learner.target(step.next_observation)[:, 0]
"""
MINE = ["problem=w_2w", "rule._target_=mine.Mine", "steps=3", "quiet=true"]


@pytest.fixture
def write(example):
    folder = example("problem_file")

    def write(top="", line="", **others):
        for name, text in ({"mine.py": RULE.format(top=top, line=line)} | others).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        importlib.invalidate_caches()
        return folder

    return write


def condition(*overrides):
    [(blueprint, _)] = assemble(read_sweep(overrides or MINE).requests).values()
    return blueprint.condition


def forget(*names):
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("top", "line", "message"),
    [
        ("", "gain = float(np.random.rand() < 2)", "mine.Mine: draws from NumPy's generator"),
        ("", "random.gauss(0, 1), random.random()", "draws from Python's generator"),
        ("", "gain = np.random.default_rng().random()", "the same step, taken twice"),
        ("OWN = np.random.default_rng(0)", "OWN.random()", "changes mine.OWN"),
        ("CALLS = 0", "CALLS += 1; gain = float(CALLS < 1000)", "changes mine.CALLS"),
        ("COUNT = itertools.count()", "next(COUNT)", "changes mine.COUNT"),
        ("def note(seen={}): seen[len(seen)] = 1", "note()", "changes mine.note.seen"),
        ("TOTAL = torch.zeros(())", "TOTAL.add_(1)", "changes mine.TOTAL"),
        ("", "self.notes.append(1)", "changes mine.Mine.notes"),
        ("", "object.__setattr__(self, 'count', getattr(self, 'count', 0) + 1)", "changes self"),
        ("", "gain = time.time()", "the same step, taken twice"),
        ("ENDLESS = (i for i in itertools.count())", "gain = next(ENDLESS)", "the same step, taken twice"),
    ],
)
def test_a_side_effect_is_refused_before_any_route_is_chosen(write, top, line, message):
    folder = write(top, line)
    with pytest.raises(InputError, match=message):
        td_deep.run([*MINE, "route=eager"])
    assert not (folder / "outputs").exists()


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "gain = np.random.default_rng(3).uniform(1, 1)"),
        ("@functools.cache\ndef one(): return 1.0", "gain = one()"),
        ("KEPT = {}", "gain = KEPT.setdefault('gain', 1.0)"),
    ],
)
def test_constants_and_caches_are_no_side_effects(write, top, line):
    write(top, line)
    assert td_deep.run([*MINE, "route=eager"]).runs["max_value"][0] == pytest.approx(2 * 1.08**3)


UNSEEDED = """
from dataclasses import dataclass
import numpy as np, torch
from td_deep.extend import FiniteModel, FiniteProblem

@dataclass(frozen=True)
class Problem(FiniteProblem):
    def model(self):
        return FiniteModel.build([[1.0]], np.random.rand(1))

def network(inputs, outputs):
    layer = torch.nn.Linear(inputs, outputs)
    layer.bias.data += np.random.default_rng().random()
    return layer
"""


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("problem=w_2w problem._target_=loose.Problem", "gives other rewards each time"),
        ("problem=w_2w network=module network.module=loose.network", "different initial weights"),
    ],
)
def test_a_problem_or_a_network_that_no_seed_decides_is_refused(write, overrides, message):
    write(**{"loose.py": UNSEEDED})
    with pytest.raises(InputError, match=message):
        condition(*overrides.split())


@pytest.mark.parametrize(
    ("top", "line", "file", "text"),
    [
        ("import pack.inner", "gain = pack.GAIN", "pack/__init__.py", "GAIN = {}"),
        ("GAIN = float(open('gain.txt').read())", "gain = GAIN", "gain.txt", "{}"),
        ("", "gain = float(np.loadtxt('gain' + '.txt'))", "gain.txt", "{}"),
        ("@functools.cache\ndef read(): return open('a').read()", "gain = float(read())", "a", "{}"),
        (
            "",
            "gain = importlib.import_module('pack.' + 'inner').gain()",
            "pack/inner.py",
            "def gain(): return {}",
        ),
        ("", "gain = torch.where(step.reward > 9, np.fromfile('t', sep=' ')[0], 1.0)", "t", "{}"),
    ],
    ids=["parent", "on import", "in the step", "cached", "by name", "seldom used"],
)
@pytest.mark.ci
def test_whatever_is_executed_or_read_is_in_the_id(write, top, line, file, text):
    ids = []
    for value in (1, 1, 0.5):
        forget("mine", "pack")
        write(top, line, **{"pack/__init__.py": "", "pack/inner.py": ""} | {file: text.format(value)})
        ids.append(condition().id)
        assert condition().id == ids[-1]
    assert ids[0] == ids[1] != ids[2]


def test_two_files_that_swap_their_contents_give_another_id(write):
    line = "gain = float(open('a').read()) - float(open('b').read())"
    write(line=line, a="1", b="2")
    first = condition()
    write(line=line, a="2", b="1")
    assert condition().id != first.id


def test_a_value_that_is_set_from_outside_is_in_the_id(write):
    write("GAIN = 1.0", "gain = GAIN")
    first = condition()
    assert list(first.sources) == ["code:mine", "computation"]
    sys.modules["mine"].GAIN = 0.5
    assert condition().id != first.id


@pytest.mark.ci
def test_an_id_is_the_same_in_any_process_and_whatever_the_logging_and_the_company(write):
    folder = write("GAIN = torch.tensor(0.5)", "gain = GAIN")
    script = "import sys, td_deep; print(td_deep.run(sys.argv[1:]).runs['condition'].iloc[-1])"
    words = [*MINE, "gamma=0.1,0.9", "diagnostics.log_every=2"]
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    said = subprocess.check_output(
        [sys.executable, "-c", script, *words], cwd=folder, env=environment, text=True
    )
    assert said.strip() == condition().id


def test_so_is_a_table_that_is_edited_in_place(write):
    write("import pandas\nTABLE = pandas.DataFrame({'gain': [1.0]})", "gain = TABLE['gain'].item()")
    first = condition()
    sys.modules["mine"].TABLE.loc[0, "gain"] = 0.5
    assert condition().id != first.id


def test_so_is_a_variable_of_the_environment(write, monkeypatch):
    write(line="gain = float(os.getenv('TD_GAIN', 1))")
    first = condition()
    monkeypatch.setenv("TD_GAIN", "0.5")
    assert condition().id != first.id


@pytest.mark.parametrize("writes_bytecode", [True, False])
def test_an_edit_between_the_import_and_the_first_run_is_refused(write, monkeypatch, writes_bytecode):
    folder = write("import helper", "gain = helper.gain()", **{"helper.py": "def gain(): return 1.0"})
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", not writes_bytecode)
    importlib.import_module("mine")
    (folder / "helper.py").write_text("def gain(): return 0.25")
    with pytest.raises(InputError, match=r"helper\.py: has changed since"):
        condition()


@pytest.mark.ci
def test_a_network_is_known_by_its_layers_and_each_run_by_its_first_weights(write, monkeypatch):
    net = "import random, torch\nKIND, RARE = torch.nn.Tanh, 1\ndef net(inputs, outputs):\n"
    net += "    first = torch.nn.Linear(inputs, outputs)\n"
    net += "    first.bias.data *= RARE if random.random() < 0.5 else 1  # in seed 1, and not in seed 0\n"
    write(**{"nets.py": f"{net}    return torch.nn.Sequential(first, KIND())"})
    config = ["problem=w_2w", "network=module", "network.module=nets.net", "steps=3", "seeds=2", "quiet=true"]
    first = td_deep.run(config).runs
    monkeypatch.setattr(sys.modules["nets"], "RARE", 3)
    assert (td_deep.run(config).runs["max_value"] == first["max_value"]).tolist() == [True, False]
    monkeypatch.setattr(sys.modules["nets"], "KIND", sys.modules["torch"].nn.Sigmoid)
    other = td_deep.run(config)
    assert (other.path.name, set(other.runs["run_id"]) & set(first["run_id"])) == ("w_2w-2", set())


@pytest.mark.ci
def test_a_comment_does_not_turn_a_folder_against_a_file_with_two_components(write):
    network = ["network=module", "network.module=mine.net"]
    for comment, more in (("", []), ("", network), ("# a note", [])):
        forget("mine")
        write(f"def net(inputs, outputs): return torch.nn.Linear(inputs, outputs)  {comment}")
        results = td_deep.run([*MINE, *more])
    assert results.path.name == "w_2w"


def test_a_folder_refuses_other_code_even_for_other_settings(write):
    write("GAIN = 1.0", "gain = GAIN")
    td_deep.run([*MINE, "out=o"])
    assert len(td_deep.run([*MINE, "gamma=0.5", "out=o"]).runs) == 1
    sys.modules["mine"].GAIN = 0.5
    with pytest.raises(InputError, match=r"out: o holds results made with a different mine\.Mine"):
        td_deep.run([*MINE, "gamma=0.6", "out=o"])


@pytest.mark.ci
def test_a_class_from_a_notebook_cell_is_known_by_what_it_does(write, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    overrides = [word.replace("mine.", "__main__.") for word in MINE]

    def after(cell):
        exec(compile(textwrap.dedent(cell), "<cell>", "exec"), vars(notebook))
        return condition(*overrides).id

    cell = RULE.format(top="GAIN = 1.0\ndef scale(): return GAIN", line="gain = scale()")
    first = after(cell)
    assert after("\n\n" + cell + "\nUNRELATED = 3") == first
    changes = [cell.replace("gain *", "gain +"), "GAIN = 0.25", "def scale(): return 2 * GAIN"]
    assert len({first, *map(after, changes)}) == 4
    after(cell)
    assert td_deep.run(overrides).runs["max_value"][0] == pytest.approx(2 * 1.08**3)
