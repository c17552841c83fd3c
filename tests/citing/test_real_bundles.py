"""Bundles of real runs: what is allowed comes from what the config does, and the cost comes first."""

import copy

import pytest

import td_deep
from td_deep.citing import cost
from td_deep.citing.bundle import read_bundle, write_bundle
from td_deep.training.options import Request
from tests.support import blueprint

DEEP = "problem=w_2w network=mlp network.width=4 network.depth=1 replay=uniform steps=40 seeds=2 follow_up=4"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    td_deep.run([*DEEP.split(), "diagnostics.snapshots=0", f"out={folder}/out", "quiet=true"])
    write_bundle(folder / "out", folder / "paper.json")
    return folder


@pytest.fixture
def verified(made, td, tmp_path):
    def verify(change, *options):
        bundle = read_bundle(made / "paper.json")
        change(bundle, bundle.conditions[0])
        bundle.id = bundle.content_id()
        (tmp_path / "changed.json").write_text(bundle.to_json())
        status, text, errors = td("verify", "changed.json", "--out", made / "again", *options)
        return status, text + errors

    return verify


def elsewhere(bundle, entry):
    bundle.environments[0].hardware, bundle.environments[0].device = {"processor": "another"}, "a GPU"
    bundle.environments[0].versions["torch"] = "9"


def test_other_hardware_gives_the_same_bits_and_excuses_nothing(verified):
    def nudged(bundle, entry):
        elsewhere(bundle, entry)
        assert max(entry.values("followed_to")) > 40
        entry.numbers["max_value"][0] *= 1.0001

    status, text = verified(elsewhere)
    assert (status, "identical" in text, "The rerun takes roughly" in text) == (0, True, True)
    status, text = verified(nudged)
    assert (status, "seed 0: max_value is" in text) == (1, True)


def test_a_label_decides_nothing_and_a_false_one_is_pointed_out(verified):
    def relabeled(bundle, entry):
        entry.config["rule"]["name"], entry.config["network"]["name"] = "gtd2", "linear"
        bundle.environments[0].route = "eager"
        entry.numbers["max_value"][0] *= 1.01

    status, text = verified(relabeled)
    assert (status, "intervals" in text, "network MLP; rule TD;" in text) == (0, True, True)
    assert "The rule is labeled gtd2, but what ran is td_deep.rules.prediction.TD." in text


def test_in_format_1_another_verdict_is_no_failure_but_another_value_is(verified):
    def old(bundle, entry, factor=1):
        bundle.environments[0].format, entry.verdicts[0], entry.numbers["bound"][0] = 1, "growing", 1e9
        entry.numbers["max_value"][0] *= factor

    assert [verified(lambda *each, f=factor: old(*each, f))[0] for factor in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 10**11},
        {"steps": "100000000000"},
        {"batch_size": 10**6, "network": {"width": 512}},
        {"steps": 10**9, "train_every": 10**6, "replay": {"capacity": 10**9}},
        {"diagnostics": {"snapshots": 40, "evaluation_episodes": 10**4, "evaluation_cap": 10**6}},
        {"problem": {"arguments": {"desc": ["F" * 200] * 200}}},
        {"problem": {"arguments": {"size": 10**5}}},
        {"parent": {"config": {"steps": 10**12}}},
    ],
    ids=lambda settings: str(settings)[:40],
)
def test_past_the_limit_nothing_is_built_without_consent(verified, monkeypatch, settings):
    def enlarged(bundle, entry):
        for key, value in copy.deepcopy(settings).items():
            entry.config[key] = entry.config.get(key, {}) | value if isinstance(value, dict) else value

    monkeypatch.setattr("td_deep.training.execute.execute", lambda *_: pytest.exit("built", 7))
    status, text = verified(enlarged)
    assert (status, "The rerun takes roughly" in text, "pass --yes" in text) == (2, True, True)
    with pytest.raises(pytest.exit.Exception):
        verified(enlarged, "--yes")


def test_an_ordinary_sweep_needs_no_consent():
    config = blueprint("problem=cartpole").condition.config
    cost.estimate([Request(config, range(256))]).require_consent()
