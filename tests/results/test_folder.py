import errno
import io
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
from filelock import FileLock

from td_deep.core.errors import InputError
from td_deep.results import provenance, storage
from td_deep.results.folder import CHECKPOINTS, Folder
from td_deep.results.results import load
from td_deep.results.states import Label, Start
from td_deep.results.storage import FORMAT, Scratch, read_archive
from tests.results.synthetic import condition, filled, grid, pack, run_id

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


def test_results_of_other_data_are_not_mixed(tmp_path):
    folder = filled(tmp_path, [condition(sources={"data:a.csv": "11"})], [0])
    assert folder.conflict([condition({"gamma": 0.5}, {"data:a.csv": "11", "data:b.csv": "22"})]) is None
    assert "different data:a.csv" in folder.conflict([condition({"gamma": 0.5}, {"data:a.csv": "33"})])


def test_a_retry_replaces_only_what_failed(tmp_path):
    folder = filled(tmp_path, [ONE], [0, 1], failed=[1], bound=1.0)
    assert folder.finished() == {run_id(ONE, 0)}
    folder.save(pack("p0", [ONE], [0, 1], bound=2.0))
    folder.save(pack("p0", [ONE], [0, 1, 2], failed=[0], bound=3.0))
    assert list(load(tmp_path).runs["bound"]) == [1, 2, 3]
    assert len(Folder(tmp_path).finished()) == 3


def checkpoint(folder, name, seeds, step, after=0, **arrays):
    label = Label([run_id(ONE, seed) for seed in seeds], [], step, "code", "native", None, "", "", after, ())
    folder.save_states(CHECKPOINTS, name, label, arrays.items())


def test_rows_of_several_state_files_are_gathered_in_the_order_asked_for(tmp_path):
    folder = filled(tmp_path, [ONE], [0])
    checkpoint(folder, "a", [1, 2], 7, actions=np.array([[1, 2], [3, 4]]))
    checkpoint(folder, "b", [3], 7, actions=np.array([[5, 6, 7]]))
    a, b = Folder(tmp_path).states()
    assert Start(7, [(a, 1), (b, 0), (a, 0)]).gather("actions").tolist() == [[3, 4, 0], [5, 6, 7], [1, 2, 0]]


def test_a_checkpoint_goes_once_its_runs_have_been_stored_since(tmp_path):
    folder = filled(tmp_path, [ONE], [0])
    checkpoint(folder, "stale", [0], 7)
    checkpoint(folder, "retraining", [0], 7, after=1)
    checkpoint(folder, "unfinished", [0, 1], 7)
    folder.prepare([ONE], [])
    assert [file.path.stem for file in folder.states()] == ["retraining", "unfinished"]


def test_a_full_disk_leaves_the_old_state(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = filled(tmp_path, [ONE], [0])
    checkpoint(folder, "p1", [1], step=1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        checkpoint(folder, "p1", [1], step=2)
    with pytest.raises(InputError, match="No space left"):
        folder.save(pack("p1", [ONE], [1]))
    assert [file.label.step for file in folder.states()] == [1]
    assert len(folder.finished()) == 1
    assert not list(tmp_path.rglob("*.partial"))


def test_a_killed_writers_litter_goes_and_a_live_writers_file_stays(tmp_path):
    folder = filled(tmp_path, [ONE], [0])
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


def test_writers_can_share_a_folder(tmp_path):
    def work(own):
        filled(tmp_path, [own, ONE], range(3)).publish()

    conditions = grid({"gamma": [0.1, 0.2, 0.3, 0.4]})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, conditions))
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert sorted(runs["run_id"]) == sorted(run_id(c, seed) for c in [*conditions, ONE] for seed in range(3))
    assert len(os.listdir(tmp_path / "tensorboard")) == 6  # with the first screen


@pytest.mark.parametrize("pattern", ["td_deep.json", "packs/*.npz"])
def test_a_cut_off_file_is_named(tmp_path, pattern):
    filled(tmp_path, [ONE], [0])
    [path] = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{path.name}: damaged"):
        load(tmp_path)


def test_newer_formats_and_pickles_are_refused(tmp_path):
    for name, version in (("newer", FORMAT + 1), ("pickled", FORMAT)):
        np.savez(tmp_path / f"{name}.npz", state=np.array([{}], dtype=object))
        with zipfile.ZipFile(tmp_path / f"{name}.npz", "a") as archive:
            archive.writestr("header.json", json.dumps({"format": version}))
    with pytest.raises(InputError, match=f"format {FORMAT + 1}, newer"):
        read_archive(tmp_path / "newer.npz", "")
    with pytest.raises(InputError, match="allow_pickle=False"):
        read_archive(tmp_path / "pickled.npz", "")


def test_a_wait_for_a_lock_is_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "SILENT_WAIT", 0)
    scratch, said = Scratch(tmp_path), io.StringIO()
    monkeypatch.setattr("sys.stderr", said)  # capsys empties as it reads, which can lose a thread's line

    def take():
        with scratch.lock("pack"):
            pass

    with ThreadPoolExecutor(1) as pool, FileLock(tmp_path / ".work" / "pack.lock"):
        waiter = pool.submit(take)
        while "delete" not in said.getvalue() and not waiter.done():
            pass
    assert str(tmp_path / ".work" / "pack.lock") in said.getvalue()


def test_a_wait_for_a_thread_of_the_same_process_is_not(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(storage, "SILENT_WAIT", 0)
    scratch, holders = Scratch(tmp_path), []

    def take(number):
        with scratch.lock("publish"):
            holders.append(number)
            scratch.write_text(tmp_path / "slow", "to let the others try")
            holders.append(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take, range(20)))
    assert holders[::2] == holders[1::2]
    assert capsys.readouterr().err == ""


def test_the_fingerprint_follows_training_code_alone(tmp_path):
    def fingerprint(name, step, page):
        (tmp_path / name / "views").mkdir(parents=True)
        (tmp_path / name / "step.py").write_bytes(step)
        (tmp_path / name / "views" / "page.py").write_bytes(page)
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
