import errno
import json
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import yaml

from td_deep.core.errors import InputError
from td_deep.results import provenance
from td_deep.results.folder import Folder
from td_deep.results.results import load
from td_deep.results.storage import Scratch
from tests.results.synthetic import condition, filled, grid, pack, run_id, under_way

ONE = condition()


def test_conditions_are_recorded_as_yaml(tmp_path):
    conditions = grid({"optimizer.lr": [1e-5, 0.1], "variant": ["off", "a: b\n# c"]})
    Folder(tmp_path).prepare(conditions[:2], [])
    Folder(tmp_path).prepare(conditions[1:], [])
    assert yaml.safe_load((tmp_path / "conditions.yaml").read_text()) == {c.id: c.config for c in conditions}


def test_a_strangers_folder_is_left_untouched(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"^out: .* not td_deep's results"):
        Folder(tmp_path).prepare([ONE], [])
    with pytest.raises(InputError, match=r"^out: cannot write"):
        Folder(tmp_path / "thesis.tex" / "below").prepare([ONE], [])
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_results_of_other_code_or_data_are_not_mixed(tmp_path, monkeypatch):
    folder = filled(tmp_path, [condition(sources={"data:a.csv": "11"})], [0])
    assert folder.conflict([condition({"gamma": 0.5}, {"data:a.csv": "11", "data:b.csv": "22"})]) is None
    assert "different data:a.csv" in folder.conflict([condition({"gamma": 0.5}, {"data:a.csv": "33"})])
    monkeypatch.setattr(provenance, "code_fingerprint", lambda: "other")
    assert "different td_deep code" in folder.conflict([])


def test_a_retry_replaces_only_what_failed(tmp_path):
    folder = filled(tmp_path, [ONE], [0, 1], failed=[1], bound=1.0)
    assert folder.finished() == {run_id(ONE, 0)}
    folder.save(pack("p0", [ONE], [0, 1], bound=2.0))
    folder.save(pack("p0", [ONE], [0, 1, 2], failed=[0], bound=3.0))
    assert list(load(tmp_path).runs["bound"]) == [1, 2, 3]
    assert len(Folder(tmp_path).finished()) == 3


def test_a_checkpoint_lasts_until_its_pack_is_saved(tmp_path):
    folder, arrays = filled(tmp_path, [ONE], [0]), {"state/layers.0.w": np.eye(2), "step": np.array(7)}
    folder.save_checkpoint("p1", [run_id(ONE, 1)], arrays)
    folder.save_progress(under_way(pack("p1", [ONE], [1])))
    assert Folder(tmp_path).checkpoints() == {"p1": [run_id(ONE, 1)]}
    np.testing.assert_equal(Folder(tmp_path).load_checkpoint("p1"), arrays)
    assert len(load(tmp_path).runs) == 1
    folder.save(pack("p1", [ONE], [1]))
    assert (folder.load_checkpoint("p1"), folder.checkpoints(), os.listdir(tmp_path / "progress")) == (
        None,
        {},
        [],
    )


def test_a_full_disk_leaves_the_old_state(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = filled(tmp_path, [ONE], [0])
    folder.save_checkpoint("p1", ["r1"], {"step": np.array(1)})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        folder.save_checkpoint("p1", ["r1"], {"step": np.array(2)})
    with pytest.raises(InputError, match="No space left"):
        folder.save(pack("p1", [ONE], [1]))
    assert folder.load_checkpoint("p1")["step"] == 1
    assert len(folder.finished()) == 1
    assert not list(tmp_path.rglob("*.partial"))


def test_a_killed_writers_litter_goes_and_a_live_writers_file_stays(tmp_path):
    folder = filled(tmp_path, [ONE], [0])
    folder.save_checkpoint("stale", [run_id(ONE, 0)], {})
    dying = (
        "import os, pathlib, sys; from td_deep.results.storage import Scratch\n"
        "with Scratch(out := pathlib.Path(sys.argv[1])).write(out / 'td_deep.json'): os._exit(9)"
    )
    with Scratch(tmp_path).write(tmp_path / "live") as file:
        subprocess.run([sys.executable, "-c", dying, tmp_path], check=False)
        assert len(list(tmp_path.rglob("*.partial"))) == 2
        folder.prepare([ONE], [])
        file.write(b"whole")
    assert (tmp_path / "live").read_bytes() == b"whole"
    assert not list(tmp_path.rglob("*.partial"))
    assert folder.checkpoints() == {}


def test_writers_can_share_a_folder(tmp_path):
    def work(own):
        filled(tmp_path, [own, ONE], range(3)).publish()

    conditions = grid({"gamma": [0.1, 0.2, 0.3, 0.4]})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, conditions))
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert sorted(runs["run_id"]) == sorted(run_id(c, seed) for c in [*conditions, ONE] for seed in range(3))
    assert len(os.listdir(tmp_path / "tensorboard")) == 5


@pytest.mark.parametrize("pattern", ["td_deep.json", "packs/*.npz"])
def test_a_cut_off_file_is_named(tmp_path, pattern):
    filled(tmp_path, [ONE], [0])
    [path] = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{path.name}: damaged"):
        load(tmp_path)


def test_newer_formats_and_pickles_are_refused(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    for name, version in (("newer", 2), ("pickled", 1)):
        path = tmp_path / "checkpoints" / f"{name}.npz"
        np.savez(path, state=np.array([{}], dtype=object))
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("header.json", json.dumps({"format": version}))
    with pytest.raises(InputError, match="format 2, newer"):
        Folder(tmp_path).load_checkpoint("newer")
    with pytest.raises(InputError, match="allow_pickle=False"):
        Folder(tmp_path).load_checkpoint("pickled")


def test_the_fingerprint_follows_training_code_alone(tmp_path):
    def fingerprint(name, step, page):
        (tmp_path / name / "report").mkdir(parents=True)
        (tmp_path / name / "step.py").write_bytes(step)
        (tmp_path / name / "report" / "page.py").write_bytes(page)
        return provenance.code_fingerprint(tmp_path / name)

    first = fingerprint("first", b"a = 1\n", b"")
    assert fingerprint("same", b"a = 1\r\n", b"b = 2") == first != fingerprint("other", b"a = 2\n", b"")


def test_git_state_names_the_commit_and_notices_changes(tmp_path):
    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path, text=True).strip()

    git("init", "-q")
    assert provenance.git_state(tmp_path) is None
    (tmp_path / "code.py").write_text("a")
    git("add", "code.py")
    git("commit", "-qm", "First")
    assert provenance.git_state(tmp_path) == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    (tmp_path / "code.py").write_text("bb")
    assert provenance.git_state(tmp_path)["dirty"]
