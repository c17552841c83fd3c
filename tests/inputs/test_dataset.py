import json
import re
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_equal

from td_deep.core.errors import InputError
from td_deep.inputs import limits
from td_deep.inputs.dataset import files_of, read_dataset

EXAMPLE = Path(__file__).parents[2] / "examples" / "dataset" / "executions.csv"
CLEAN = """\
episode,inventory,time_left,action,reward,next_inventory,next_time_left,terminated
a,5,2,2,1.5,3,1,false
a,3,1,3,-0.25,0,0,true
b,4,9,1,2,3,8,false
c,3,8,0,0,3,7,false
c,3,6,1,1e-3,2,5,false
c,2,5,1,1,1,4,false
"""
EXPECTED = {
    "observations": [[5, 2], [3, 1], [4, 9], [3, 8], [3, 6], [2, 5]],
    "next_observations": [[3, 1], [0, 0], [3, 8], [3, 7], [2, 5], [1, 4]],
    "actions": [2, 3, 1, 0, 1, 1],
    "rewards": [1.5, -0.25, 2, 0, 0.001, 1],
    "terminated": [0, 1, 0, 0, 0, 0],
    "truncated": [0, 0, 1, 1, 0, 1],  # a new episode, a gap, and the last row
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path / name)

    return read


def check(dataset, **expected):
    for field, values in expected.items():
        assert_equal(getattr(dataset, field), np.array(values), err_msg=field, strict=False)


SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + SEMICOLONS,
    "quoted commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals": CLEAN.upper().replace("_", " "),
    "padding": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n  \n"),
    "title": "Reward,,\n\n" + CLEAN,
    "empty column": CLEAN.replace("\n", ",\n"),
    "savetxt": "# " + CLEAN,
    "savetxt with spaces": "# " + CLEAN.replace(",", " "),
    "suffixes": re.sub(r"next_(\w+)", r"\1_next", CLEAN),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_spreadsheets_save_them(read, name):
    check(read(SAVED_AS[name]), **EXPECTED)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("reward", "pnl"), "'reward' is missing"),
        (CLEAN.replace("action", "acton"), "'acton' meant to be 'action'"),
        (CLEAN.replace("terminated", "over"), "'terminated' is missing"),
        (CLEAN.replace("terminated", "done"), "may mark true endings or cutoffs"),
        (CLEAN.replace("episode", "Rewards"), "'Rewards' and 'reward' mean the same"),
        (CLEAN.replace(",time_left", ",time"), "'next_time_left' has no partner"),
        (CLEAN.replace("next_", "later_"), "no observation columns"),
        (CLEAN.replace("episode", "obs_0"), "'next_obs_0' is missing"),
        ("Title\n\n" + CLEAN.replace("\nb", "\n \n\nb").replace(",2,3,8", ",,3,8"), "row 8, column 'reward'"),
        (CLEAN.replace("1.5", "n/a"), "row 2, column 'reward': 'n/a' is not a number"),
        (CLEAN.replace("1.5", "1e300"), "row 2, column 'reward': 1e+300 is not within"),
        (CLEAN.replace("1.5", "1,5"), "Row #2: Expected 8 columns, got 9"),
        (CLEAN.replace("1.5", '"1,500"'), "both commas"),
        (SEMICOLONS.replace("1,5", "1,500").replace("0,25", "1"), "thousands separator"),
        (SEMICOLONS.replace("1,5", "1.500").replace("0,25", "1"), "thousands separator"),
        (CLEAN.replace("true", "2"), "row 3, column 'terminated': 2 is not 0 or 1"),
        (CLEAN.replace("b,4,9,1", "b,4,9,0.5"), "row 4, column 'action': 0.5 is not a whole number"),
        (CLEAN.replace("b,4", ",4"), "row 4, column 'episode': the value is missing"),
        (CLEAN.replace("0,3,7", "0,,7"), "row 5, column 'next_inventory': the value is missing"),
        ("state,reward,terminated,prob\n0,0,1,0", "row 2, column 'prob': 0 is not above 0"),
        ("state,reward,terminated\n0,0,0", "no row has a known successor"),
        (CLEAN.splitlines(keepends=True)[0], "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_mistakes_are_named(read, text, words):
    with pytest.raises(InputError, match=rf"log\.csv: .*{re.escape(words)}"):
        read(text)


@pytest.mark.parametrize("name", ["log.parquet", "log.npz", "log.pkl"])
def test_other_formats_are_not_guessed(read, name):
    with pytest.raises(InputError, match=name):
        read(CLEAN, name)


def test_too_many_rows(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="6 rows, but the limit is 5"):
        read(CLEAN)


def test_done_is_an_ending_where_it_is_not_a_cutoff(read):
    dataset = read("s,r,s_next,done,timeout,propensity,note\n0,1,1,1,1,0.5,x\n1,1,,1,0,1,y")
    check(dataset, terminated=[0, 1], truncated=[1, 0], actions=[0, 0], probabilities=[0.5, 1])
    assert not dataset.has_actions
    assert "unused: 'note'" in dataset.summary


def test_numbered_observations_are_put_in_order(read):
    check(read("obs_10,obs_2,reward,terminated\n10,2,0,1"), observations=[[2, 10]])


def test_parquet_with_plain_and_list_columns(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    pd.read_csv(tmp_path / "log.csv").astype({"episode": "category"}).to_parquet(tmp_path / "plain.parquet")
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "lists.parquet")
    for name in ("plain.parquet", "lists.parquet"):
        check(read_dataset(tmp_path / name), **EXPECTED)
    pd.DataFrame({"obs": [[1], [1, 2]], "reward": 0, "terminated": True}).to_parquet(tmp_path / "bad.parquet")
    with pytest.raises(InputError, match="row 1, column 'obs': the list differs in length"):
        read_dataset(tmp_path / "bad.parquet")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=12))
def test_derived_successors_never_cross_an_episode(tmp_path_factory, flags):
    terminals, timeouts = np.array([(False, False), *flags, (False, False)]).T
    terminals[0], count = True, len(terminals)
    path = tmp_path_factory.mktemp("d4rl") / "log.npz"
    pixels = np.arange(count, dtype=np.uint8)[:, None, None] * np.ones((2, 3), np.uint8)
    infos = np.array([{}] * count)  # would need unpickling, if it were read
    np.savez(
        path,
        observations=pixels,
        rewards=np.arange(count),
        terminals=terminals,
        timeouts=timeouts,
        infos=infos,
    )
    kept = [i for i in range(count - 1) if terminals[i] or not timeouts[i]]
    dataset = read_dataset(path)
    check(
        dataset,
        rewards=kept,
        next_observations=pixels[[i if terminals[i] else i + 1 for i in kept]],
        terminated=terminals[kept],
        truncated=[not terminals[i] and i + 1 not in kept for i in kept],
    )
    assert dataset.observations.dtype == np.uint8


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"actions": np.zeros((2, 3))}, "expected one number per row"),
        ({"observations": np.zeros(3)}, "has 3 rows, but the rewards have 2"),
        ({"next_observations": np.zeros((2, 2))}, "has shape [2, 2], not [2]"),
    ],
)
def test_arrays_must_agree_in_shape(tmp_path, changes, words):
    np.savez(
        tmp_path / "log.npz", **{"observations": [0, 1], "rewards": [0, 0], "terminals": [0, 1]} | changes
    )
    with pytest.raises(InputError, match=re.escape(words)):
        read_dataset(tmp_path / "log.npz")


def test_checking_against_a_problem(read):
    dataset = read("state,action,reward,next_state,terminated\n0,0,0,1,0\n\n1,2,0,3,1")
    dataset.check_against(3, (7,), 4)
    for problem, words in [
        ((2, (7,), 4), "row 4, action: 2 is not a whole number from 0 to 1"),
        ((3, (7,), 3), "row 4, next state: 3 is not"),
        ((3, (7,), None), "observations have shape [1], but the problem needs shape [7]"),
    ]:
        with pytest.raises(InputError, match=re.escape(f"log.csv: {words}")):
            dataset.check_against(*problem)


def test_the_example_has_endings_and_cutoffs():
    dataset = read_dataset(EXAMPLE)
    dataset.check_against(5, (2,), None)
    assert dataset.terminated.sum() + dataset.truncated.sum() == 40
    assert_equal(dataset.terminated, dataset.next_observations[:, 0] == 0)
    assert files_of(EXAMPLE) == [EXAMPLE.resolve()]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = {
        "observations": [0, 1, 0],
        "actions": [1, 0],
        "rewards": [0.5, 1.0],
        "truncations": [False] * 2,
    }
    buffers = [EpisodeBuffer(**episode, terminations=[False, ends]) for ends in (False, True)]
    space = gymnasium.spaces.Discrete(2)
    minari.create_dataset_from_buffers("toy/log-v0", buffers, observation_space=space, action_space=space)
    folder = tmp_path / "toy" / "log-v0"
    for path in ("minari:toy/log-v0", folder):
        dataset = read_dataset(path)
        check(dataset, observations=[[0], [1]] * 2, next_observations=[[1], [0]] * 2, actions=[1, 0] * 2)
        check(dataset, rewards=[0.5, 1] * 2, terminated=[0, 0, 0, 1], truncated=[0, 1, 0, 0])
        assert [file.name for file in files_of(path)] == ["main_data.hdf5", "metadata.json"]

    with pytest.raises(InputError, match="no local Minari dataset"):
        read_dataset("minari:toy/absent-v0")
    metadata = folder / "data" / "metadata.json"
    metadata.write_text(json.dumps({"env_spec": gymnasium.spec("CartPole-v1").to_json()}))
    with pytest.raises(InputError, match="must state observation_space"):
        read_dataset(folder)
