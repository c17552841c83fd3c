"""An explanation is the same wherever its trials train."""

import pytest

import td_deep
from tests.support import assert_same_results, run_into


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_its_trials_and_branches(tmp_path):
    results = run_into(tmp_path / "out", "problem=w_2w updates=expected steps=40 device=cpu")
    [run_id] = results.stored
    on_gpu, on_cpu = (
        results.explain(run_id, to=tmp_path / device, device=device, quiet=True) for device in ("cuda", "cpu")
    )
    assert on_gpu.causes == ["state_weighting"]
    assert on_gpu.sentences == on_cpu.sentences
    for part in ("trials", "cures", "branches"):
        assert "cpu" not in {pack["device"] for pack in td_deep.load(tmp_path / "cuda" / part).provenance}


@pytest.mark.ci
@pytest.mark.usefixtures("gpu")
def test_bootstraps_from_the_datas_actions(train):
    small = "problem=cartpole network.width=8 batch_size=4 steps=60 diagnostics.snapshots=0 next_action=data"
    assert_same_results(train(f"{small} device=cuda"), train(f"{small} device=cpu"))
