"""The pixel games give the same results on a GPU."""

import pytest

from tests.gpu.test_as_on_the_cpu import assert_as_on_the_cpu
from tests.support import slow

SMALL = "network=linear replay.capacity=100 batch_size=4 seeds=2 diagnostics.evaluation_cap=40"


@pytest.mark.ci
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("game", ["seaquest", slow("asterix"), slow("freeway")])
def test_a_game(train, game):
    config = f"problem={game} {SMALL} steps=120"
    assert_as_on_the_cpu(train(f"{config} device=cuda"), train(f"{config} device=cpu"))


@pytest.mark.slow
def test_frames_of_two_bytes_a_cell_with_the_gpus_own_code_under_the_emulator(stand_in, train):
    stand_in(emulated=True)
    config = f"problem=seaquest {SMALL} steps=50 diagnostics.snapshots=1"
    assert_as_on_the_cpu(train(f"{config} device=cuda"), train(f"{config} device=cpu"))
