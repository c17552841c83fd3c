import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from td_deep import exact
from td_deep.core.errors import InputError
from td_deep.problems.file import ProblemFile

EXAMPLE = Path(__file__).parents[2] / "examples" / "problem_file" / "ladder.yaml"
LADDER = yaml.safe_load(EXAMPLE.read_text())


def load(path, text=None):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return ProblemFile(str(path)).model()


def refused(path, text, words):
    with pytest.raises(InputError, match=re.escape(words)) as caught:
        load(path, text)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


def test_the_example_diverges_off_policy_only():
    model = load(EXAMPLE)
    assert exact.state_values(model, model.gamma) == pytest.approx([0.81, 0.9, 1, 0])
    assert exact.predict(model, exact.Method(gamma=0.9)).stable
    assert not exact.predict(model, exact.Method(gamma=0.9, off_policy=True)).stable


def test_every_way_of_saving_gives_the_same_model(tmp_path):
    np.savez_compressed(tmp_path / "p.npz", **LADDER)
    models = [
        load(tmp_path / "p.npz"),
        load(tmp_path / "p.json", "\ufeff" + json.dumps(LADDER, indent="\t")),
        load(tmp_path / "P.YML", "\ufeff" + EXAMPLE.read_text().upper().replace("\n", "\r\n")),
    ]
    for model in models:
        np.testing.assert_equal(vars(model), vars(load(EXAMPLE)))


def test_numbers_as_people_type_them(tmp_path):
    text = (
        "transitions: [&row [0.333, 0.333, 0.333], *row, [1/3, .33, 0.33]]\nrewards: [1e-3, 010, '2']\nstart:"
    )
    model = load(tmp_path / "p.yaml", text)
    assert model.transitions[:2] == pytest.approx(1 / 3)
    assert model.transitions.sum(-1) == pytest.approx(1)
    assert model.rewards[:, 0, 0] == pytest.approx([0.001, 10, 2])
    assert model.gamma is None


def test_square_rewards_are_per_successor_only_in_a_reward_process(tmp_path):
    for transitions, expected in (([[0, 1], [0, 1]], [2, 4]), ([[[0, 1]] * 2] * 2, [1.5, 3.5])):
        text = json.dumps({"transitions": transitions, "rewards": [[1, 2], [3, 4]]})
        assert exact.state_values(load(tmp_path / "p.json", text), 0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"start": [0.5, 0.49, 0, 0]}, "start: 0.99 is what these probabilities sum to"),
        ({"start": [0, 0, 0, 1]}, "start[3]: 1 is the chance of starting in a terminal state"),
        ({"start": [1.5, -0.5, 0, 0]}, "start[1]: -0.5 is negative"),
        ({"terminal": None, "transitions": np.zeros((4, 2, 4)).tolist()}, "transitions[0][0]: 0 is what"),
        ({"transitions": np.ones((2, 4, 4)).tolist()}, "transitions: expected [S, A, S] = [2, 4, 2]"),
        ({"transitions": []}, "transitions: expected shape"),
        ({"rewards": [0, 0, 1, 0]}, "rewards: expected [S, A] = [4, 2] or"),
        ({"rewards": [[0, 0], [0], [1, 0], [0, 0]]}, "rewards[1]: expected a list of 2"),
        ({"rewards": None}, "'rewards' is missing"),
        ({"features": [[1], [float("nan")], [1], [1]]}, "features[1][0]: nan is not a number"),
        ({"features": [[1], [True], [1], [1]]}, "features[1][0]: expected a number"),
        ({"initial_weights": [1, 2]}, "initial_weights: expected [D] = [1]"),
        ({"behaviour_policy": [[1]]}, "did you mean 'behavior_policy'?"),
        ({"Gamma": 0.5}, "'gamma' is given twice"),
        ({"gamma": "0,9"}, "gamma: expected a number, but found '0,9'"),
        ({"gamma": 1.1}, "gamma: 1.1 is above 1"),
        ({"gamma": 1, "terminal": []}, "gamma=1, but state 0 never reaches an ending"),
        ({"behavior_policy": [[1, 0], [0, 1], [1, 0], [1, 0]]}, "behavior_policy[1][0]: 0 for an action"),
        ({"terminal": [0, 0, 0, 1]}, "not a flag per state"),
        ({"terminal": [4]}, "terminal[0]: 4 is not a state"),
        ({"terminal": [0, 1, 2, 3]}, "every state is terminal"),
        ({"state_weights": [0, 0, 0, 1]}, "state_weights: every state"),
    ],
)
def test_mistakes_are_named(tmp_path, changes, words):
    refused(tmp_path / "p.json", json.dumps(LADDER | changes), words)


WIDE_ALIASES = (
    f"rewards: [&a [{'0,' * 999}0]]\nfeatures: &b [{'*a,' * 999}*a]\ntransitions: [{'*b,' * 999}*b]"
)
DEEP_ALIASES = "".join(f"k{i}: &a{i} [{f'*a{i - 1},' * 9 if i else 0}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("p.yaml", WIDE_ALIASES, "transitions: 1,000,000,000 numbers, but the limit"),
        ("p.yaml", DEEP_ALIASES, "unknown key 'k0'"),
        ("p.yaml", "rewards: &a [[[0]]]\ntransitions: [*a]", "transitions: lists are nested"),
        ("p.yaml", "rewards: &a [*a]", "unconstructable recursive node"),
        ("p.yaml", "rewards: " + "[" * 100_000, "nest"),
        ("p.json", '{"rewards": ' + "[" * 1_000_000, "lists are nested"),
        ("p.yaml", "#" * 8_000_001, "too large"),
        ("p.yaml", "gamma: 1\ngamma: 0", "given twice"),
        ("p.json", '{"gamma": 1, "gamma": 0}', "given twice"),
        ("p.yaml", "gamma: 1\n---\ngamma: 0", "several YAML documents"),
        ("p.yaml", "gamma: [1\nrewards: 2", "not valid YAML"),
        ("p.json", "{", "not valid JSON"),
        ("p.yaml", "", "expected keys"),
        ("p.yaml", "gamma: 1".encode("utf-16"), "not UTF-8"),
        ("p.npz", "text", "not a readable .npz file"),
        ("p.toml", "", "ends in .yaml"),
        ("absent.yaml", None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused(tmp_path, name, text, words):
    refused(tmp_path / name, text, words)


def test_archives_are_checked_before_they_are_unpacked(tmp_path):
    path = tmp_path / "p.npz"
    np.savez(path, transitions=np.array([{}]), rewards=[0])
    refused(path, None, "transitions: holds object")
    np.savez(path, rewards=[0])
    with zipfile.ZipFile(path, "a") as archive, archive.open("transitions.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)
    refused(path, None, "transitions: 1,000,000,000,000 numbers")


def test_the_path_is_required():
    with pytest.raises(InputError, match=r"problem\.path"):
        ProblemFile().model()
