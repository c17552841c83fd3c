"""The keyed generator, against SplitMix64 in plain integers and against statistical tests."""

import numpy as np
import pytest
import torch
from scipy import stats

from td_deep.core.random import Random, key_from_seed

COUNT = 2**16
UNLIKELY = 1e-4


def random_at(seed=0, purpose="test", step=0, dtype=torch.float64):
    return Random(key_from_seed(torch.as_tensor(seed)), purpose, torch.as_tensor(step), dtype)


def test_keys_are_splitmix64s_outputs_from_zero():
    keys = key_from_seed(torch.arange(3)).numpy().astype(np.uint64)
    assert keys.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize(
    "draws",
    [
        lambda: random_at().uniform(COUNT),
        lambda: random_at(seed=torch.arange(COUNT)).uniform(),
        lambda: random_at(step=torch.arange(COUNT)).uniform(),
        lambda: random_at(seed=torch.arange(256)[:, None], step=torch.arange(256)).uniform().flatten(),
    ],
    ids=["in one step", "over seeds", "over steps", "over both"],
)
def test_draws_are_uniform_and_independent_of_their_neighbors(draws):
    numbers = draws().numpy()
    assert 0 <= numbers.min() <= numbers.max() < 1
    assert stats.kstest(numbers, "uniform").pvalue > UNLIKELY
    assert len(set(numbers)) > 0.996 * COUNT  # with 24 bits, 0.2% coincide
    for lag in (1, 2, 255, 256):
        pairs = np.histogram2d(numbers[:-lag], numbers[lag:], 16, [(0, 1)] * 2)[0]
        assert stats.chisquare(pairs.ravel()).pvalue > UNLIKELY


def test_purposes_and_repeated_calls_are_independent():
    random = random_at()
    draws = torch.stack(
        [random.uniform(COUNT), random.uniform(COUNT), random_at(purpose="other").uniform(COUNT)]
    )
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 4 / COUNT**0.5


def test_both_dtypes_get_the_same_draws():
    assert torch.equal(random_at(dtype=torch.float32).uniform(99).double(), random_at().uniform(99))


def test_integers_and_normals():
    assert stats.chisquare(np.bincount(random_at().integers(7, COUNT), minlength=7)).pvalue > UNLIKELY
    assert stats.kstest(random_at().normal(COUNT), "norm").pvalue > UNLIKELY


def test_a_choice_follows_its_weights_and_never_takes_one_of_zero():
    cumulative = torch.tensor([0, 1, 0, 3, 0.0]).cumsum(0)
    chosen = torch.func.vmap(lambda step: random_at(step=step).choice(cumulative))(torch.arange(COUNT))
    assert set(chosen.tolist()) == {1, 3}
    assert stats.binomtest(int((chosen == 1).sum()), COUNT, 0.25).pvalue > UNLIKELY
