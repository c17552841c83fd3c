"""Bundles of real runs: what is allowed comes from what the config does, and the cost comes first."""

import copy

import pytest

import td_deep
from td_deep.runner.options import Request
from td_deep.tools.citing import cost
from td_deep.tools.citing.bundle import read_bundle, write_bundle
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

    status, text = verified(relabeled)
    assert (status, "identical" in text, "network MLP; rule TD;" in text) == (0, True, True)
    assert "The rule is labeled gtd2, but what ran is td_deep.agent.rules.prediction.TD." in text


def test_a_claim_of_format_1_confirms_no_false_verdict(verified):
    def old(bundle, entry, factor=1):
        bundle.environments[0].format, entry.verdicts[0] = 1, "growing"
        entry.numbers["peak_ratio"][0] *= factor

    assert [verified(lambda *each, f=factor: old(*each, f))[0] for factor in (1, 2)] == [3, 1]


@pytest.mark.ci
def test_a_claim_of_another_route_is_put_to_the_test(verified, made):
    def eager(bundle, entry):
        bundle.environments[0].route = "eager"
        entry.numbers["max_value"][0] *= 1.01

    status, text = verified(eager)
    assert (status in (1, 3), "seed 0: max_value is" in text) == (True, True)
    assert {pack["route"] for pack in td_deep.load(made / "again").provenance} == {"eager"}


def edited(value):
    """Another value of the same kind."""
    if isinstance(value, list):
        return [edited(value[0]), *value[1:]] if value else ["gamma"]
    if isinstance(value, dict):
        return {name: edited(part) for name, part in value.items()} or {"code:other": "0"}
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 2 if isinstance(value, int) else 1.5 * value + 0.01
    return {"undecided": "stable", "stable": "growing", None: 7.0}.get(value, "stable")


@pytest.mark.ci
def test_no_edit_of_any_field_passes_for_checked(made, verified):
    """Each either fails, or is of something that the answer says it has not checked."""
    disclaimed = {"bibtex": "BibTeX", "latex": "LaTeX", "swept": "labels", "sources": "code:other is not"}
    disclaimed |= dict.fromkeys(("code", "git", "working_folder_git"), "commits")
    disclaimed |= {"versions": "versions", "hardware": "hardware", "device": "hardware"}
    disclaimed |= dict.fromkeys(("route", "format"), "identical")  # the rerun then confirms every number
    first = read_bundle(made / "paper.json")
    places = [(lambda bundle, entry: vars(bundle), ["bibtex", "latex", "swept"])]
    places += [(lambda bundle, entry: vars(bundle.environments[0]), vars(first.environments[0]))]
    places += [(lambda bundle, entry: vars(entry), vars(first.conditions[0]).keys() - {"config", "numbers"})]
    places += [(lambda bundle, entry: entry.numbers, first.conditions[0].numbers)]
    places += [(lambda bundle, entry: entry.config, ["gamma", "steps", "batch_size", "divergence_factor"])]
    for holder, names in places:
        for name in sorted(names):

            def change(*each, holder=holder, name=name):
                fields = holder(*each)
                fields[name] = 2 if name == "format" else edited(fields[name])

            status, text = verified(change)
            assert status != 0 or (name in disclaimed and disclaimed[name] in text), (name, text)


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

    monkeypatch.setattr("td_deep.runner.execute.execute", lambda *_: 1 / 0)
    status, text = verified(enlarged)
    assert (status, "The rerun takes roughly" in text, "pass --yes" in text) == (2, True, True)
    status, text = verified(enlarged, "--yes")
    assert (status, "ZeroDivisionError" in text) == (70, True)  # and a crash never passes for "different"


def test_an_ordinary_sweep_needs_no_consent():
    config = blueprint("problem=cartpole").condition.config
    cost.estimate([Request(config, range(256))]).require_consent()
