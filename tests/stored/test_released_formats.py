"""What a release stored opens in every later one. Never regenerate these files; add a folder per format.

Each holds `td-deep problem=w_2w gamma=0.4,0.9 steps=40 diagnostics.log_every=20 dtype=float64`.
"""

import shutil
from pathlib import Path

import pytest

import td_deep


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_a_folder_opens_and_its_bundle_verifies(td, tmp_path, stored):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    results = td_deep.load("folder")
    assert results.runs["verdict"].tolist() == ["stable", "diverged"]
    weights = [results.parameters(run_id)["weight"].item() for run_id in results.runs["run_id"]]
    assert weights == pytest.approx([0.98**40, 1.08**40])
    assert results.curves["max_value"].tolist()[3:] == pytest.approx([2, 2 * 1.08**20, 2 * 1.08**40])
    assert td("verify", "bundle.json")[0] == 0
