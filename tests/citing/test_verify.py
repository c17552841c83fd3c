import hashlib
import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from td_deep.core.errors import InputError
from td_deep.results.folder import Folder
from td_deep.results.results import load
from td_deep.results.storage import FORMAT
from td_deep.tools.citing.bundle import read_bundle, write_bundle
from td_deep.tools.citing.verify import verify
from tests.results.synthetic import condition, filled, from_config, grid, growing, pack

GRID = grid({"gamma": [0.8, 0.99], "optimizer.lr": [0.5, 1000.0]})


def trainer(curve=growing, **options):
    def train(requests, out, memory_gb, route):
        folder = Folder(out)
        for config, seeds, *_ in requests:
            own = from_config(config)
            folder.prepare([own], [])
            record = pack(own.id, [own], seeds, curve=curve, **options)
            folder.save(replace(record, provenance=record.provenance | {"route": route}))
        return load(out)

    return train


def scaled(factor):
    return lambda condition, seed, points: growing(condition, seed, points) * factor(seed)


def untrainable(*_):
    raise AssertionError("training must not start")


@pytest.fixture
def bundled(tmp_path):
    def make(conditions=GRID, seeds=range(4)):
        filled(tmp_path / "first", conditions, seeds)
        write_bundle(tmp_path / "first", tmp_path / "bundle.json")
        return tmp_path / "bundle.json", tmp_path / "again"

    return make


def forge(file, change, new_id=True):
    bundle = read_bundle(file)
    change(bundle.conditions)
    bundle.id = bundle.content_id() if new_id else bundle.id
    file.write_text(bundle.to_json())


def test_a_bundle_is_strict_json_and_names_itself(tmp_path):
    filled(tmp_path / "out", GRID, range(3), failed=[2])
    citation = write_bundle(tmp_path / "out", tmp_path / "b.json")
    stored = json.loads((tmp_path / "b.json").read_text(), parse_constant=pytest.fail)
    assert [entry["seeds"] for entry in stored["conditions"]] == [[0, 1]] * 4
    assert stored["conditions"][3]["numbers"]["max_value"] == ["inf", "inf"]
    assert stored["environments"][0]["versions"]["numpy"] == np.__version__
    assert citation.id in stored["bibtex"]
    assert r"gamma & 0.8, 0.99 \\" in stored["latex"]
    assert "Left out: 4 failed runs." in citation.notes
    assert write_bundle(tmp_path / "out", tmp_path / "b.json") == citation
    filled(tmp_path / "out", GRID, [2])
    with pytest.raises(InputError, match="already exists"):
        write_bundle(tmp_path / "out", tmp_path / "b.json")


@pytest.mark.parametrize(
    ("today", "level"),
    [
        ({"verdict": "undecided"}, "unconfirmed"),
        ({"bound": 2.0, "peak_ratio": 0.5}, "different"),
        ({"peak_ratio": 0.5}, "different"),
        ({"bound": 2.0, "max_value": 7.0}, "different"),
    ],
)
def test_what_format_2_defined_otherwise_is_left_unconfirmed_and_the_rest_must_agree(bundled, today, level):
    file, out = bundled(GRID[:1])
    assert verify(file, out / "as 3", trainer(**today)).level == "different"
    bundle = read_bundle(file)
    bundle.environments[0].format = 2
    bundle.id = bundle.content_id()
    file.write_text(bundle.to_json())
    outcome = verify(file, out / "as 2", trainer(**today))
    assert (outcome.level, "of format 2" in outcome.text) == (level, True)


def test_a_faithful_rerun_is_identical(bundled):
    file, out = bundled()
    outcome = verify(file, out, trainer(), conditions=["optimizer.lr=1000,gamma=0.99"])
    assert (outcome.level, outcome.exit_status, len(load(out).conditions)) == ("identical", 0, 1)
    outcome = verify(file, out, trainer())
    assert outcome.level == "identical"
    assert "Already finished there: 4 runs" in outcome.text
    with pytest.raises(InputError, match="c404: no such condition"):
        verify(file, out, untrainable, conditions=["c404"])


def nudge_number(entries):
    entries[0].numbers["max_value"][1] *= 1.002


def change_verdict(entries):
    entries[0].verdicts[0] = "growing"


def change_setting(entries):
    entries[0].config["exploration"]["start"] = 0.2


def change_setting_and_its_id(entries):
    entries[0].config["gamma"] = 0.81
    entries[0].id = from_config(entries[0].config).id


def swap_settings(entries):
    entries[0].config, entries[1].config = entries[1].config, entries[0].config


def change_seed(entries):
    entries[0].seeds[0] = 77


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (nudge_number, "seed 1: max_value is"),
        (change_verdict, "seed 0: stable, but growing in the bundle"),
        (change_setting, "its settings were changed"),
        (change_setting_and_its_id, "max_value is"),
        (swap_settings, "its settings were changed"),
        (change_seed, "seed 77"),
    ],
)
def test_a_change_fails_even_with_a_recomputed_id(bundled, change, words):
    file, out = bundled(GRID[:2])
    forge(file, change)
    outcome = verify(file, out, trainer())
    assert outcome.exit_status == (3 if change is change_seed else 1)  # a chaotic run with other weights
    assert words in outcome.text


def test_a_change_outside_the_chosen_conditions_breaks_the_id(bundled):
    file, out = bundled()
    forge(file, nudge_number, new_id=False)
    outcome = verify(file, out, trainer(), conditions=[GRID[1].id])
    assert outcome.differences == [
        "The bundle was changed after it was made: its contents do not match its id."
    ]


@pytest.mark.parametrize(
    ("network", "factor", "level", "status"),
    [
        ("linear.Linear", lambda seed: 1 + 1e-5, "tolerance", 0),
        ("linear.Linear", lambda seed: 1 + 0.3 * np.cos(seed), "different", 1),
        ("mlp.MLP", lambda seed: 1 + 0.3 * np.cos(seed), "unconfirmed", 3),
        ("mlp.MLP", lambda seed: 30 + np.cos(seed), "different", 1),
    ],
)
def test_runs_that_may_round_otherwise_pass_only_number_for_number(bundled, network, factor, level, status):
    file, out = bundled([condition({"network._target_": f"td_deep.agent.networks.{network}"})], range(16))
    forge(file, lambda entries: setattr(entries[0], "weights", ["0" * 12] * 16))
    outcome = verify(file, out, trainer(scaled(factor)))
    assert (outcome.level, outcome.exit_status) == (level, status)
    assert level != "unconfirmed" or "seed 1: max_value is" in outcome.text


def test_a_failed_rerun_is_different(bundled):
    outcome = verify(*bundled(), trainer(failed=[1]))
    assert outcome.exit_status == 1
    assert "RuntimeError: no luck" in outcome.text


@pytest.mark.parametrize(
    "settings",
    [
        {"rule._target_": "tabnanny.check"},
        {"rule._target_": "td_deep.results.manifest.Manifest"},
        {"rule._target_": "td_deep.agent.networks.mlp.nn.Linear"},
        {"rule._target_": "td_deep.agent.networks.mlp.Sizes"},
        {"rule.parts": [{"_target_": "tabnanny.check"}]},
        {"problem.id": "tabnanny:Env-v0"},
        {"network.module": "tabnanny.NannyNag"},
    ],
)
def test_a_bundle_names_no_code_unless_allowed(bundled, settings):
    file, out = bundled([condition(settings)])
    with pytest.raises(InputError, match="--allow-code"):
        verify(file, out, untrainable)
    assert "tabnanny" not in sys.modules
    assert not out.exists()
    assert verify(file, out, trainer(), allow_code=True).level == "identical"


def test_the_packages_own_components_need_no_permission(bundled):
    own = condition({"problem._target_": "td_deep.problems.counterexamples.Baird"})
    assert verify(*bundled([own]), trainer()).level == "identical"


def test_data_is_found_by_name_and_checked_by_content(bundled, tmp_path):
    path = str(tmp_path / "gone" / "chain.yaml")
    own = condition({"problem.path": path}, {f"data:{path}": hashlib.sha256(b"right").hexdigest()})
    file, out = bundled([own])
    with pytest.raises(InputError, match=r"problem\.path: cannot find 'chain\.yaml'"):
        verify(file, out, untrainable)
    (tmp_path / "chain.yaml").write_bytes(b"wrong")
    with pytest.raises(InputError, match="differs from the file"):
        verify(file, out, untrainable)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "chain.yaml").write_bytes(b"right")

    def train(requests, out, memory_gb, route):
        [(config, seeds, *_)] = requests
        assert config["problem"]["path"] == str(tmp_path / "data" / "chain.yaml")
        filled(out, [replace(own, config=config)], seeds)
        return load(out)

    assert verify(file, out, train, data=tmp_path / "data").level == "identical"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace(f'"format": {FORMAT}', '"format": 99'), "format 99, newer"),
        (lambda text: text.replace('"seeds": [0, ', '"seeds": ['), "one item per distinct seed"),
        (lambda text: text.replace('"seeds": [0, ', '"seeds": [-1, '), r"conditions\.0\.seeds\.0"),
        (lambda text: text.replace('"environments": [0', '"environments": [5'), "not listed"),
    ],
)
def test_a_damaged_bundle_gets_one_line(bundled, damage, words):
    file, out = bundled(GRID[:1])
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=words) as raised:
        verify(file, out, untrainable)
    assert "\n" not in str(raised.value)
