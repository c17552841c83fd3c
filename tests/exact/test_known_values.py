"""Theory against closed forms, and against values computed separately from the problems' definitions."""

import math
from dataclasses import replace

import numpy as np
import pytest

from td_deep import exact
from td_deep.exact import Method
from td_deep.problems.chains import Boyan, Collision, RandomWalk
from td_deep.problems.counterexamples import Baird, Kolter, Spiral, TsitsiklisVanRoy, WTo2W

BAIRD = Baird().model()
OFF_POLICY = Method(gamma=0.99, lr=0.01, off_policy=True)


def stable(model, **changes):
    return exact.predict(model, replace(OFF_POLICY, **changes)).stable


@pytest.mark.parametrize(("family", "factor"), [("td", 1.08), ("residual", 0.936)])
def test_w_2w_after_one_update(family, factor):
    method = Method(family=family, gamma=0.9, lr=0.1, off_policy=True)
    assert exact.predict(WTo2W().model(), method).spectral_radius == pytest.approx(factor)


@pytest.mark.parametrize("gamma", [0.3, 0.51, 0.9])
@pytest.mark.parametrize("period", [1, 7, 1000])
def test_no_target_period_rescues_w_2w(gamma, period):
    prediction = exact.predict(WTo2W().model(), Method(gamma=gamma, lr=0.1, period=period, off_policy=True))
    factor = 2 * gamma + (1 - 2 * gamma) * 0.9**period
    assert prediction.spectral_radius == pytest.approx(factor)
    assert prediction.growth_rate == pytest.approx(math.log(factor) / period)
    assert prediction.stable == (gamma < 0.5)


@pytest.mark.parametrize("ending", [0.0, 0.1, 0.2])
def test_tsitsiklis_van_roy_threshold(ending):
    model, threshold = TsitsiklisVanRoy(ending).model(), 5 / (6 - 4 * ending)
    assert stable(model, gamma=threshold - 1e-6)
    assert not stable(model, gamma=threshold + 1e-6)
    assert stable(model, off_policy=False)


def test_baird_initial_errors_and_eigenvalues():
    assert exact.value_error(BAIRD, OFF_POLICY, BAIRD.initial_weights) == pytest.approx(5.31843, abs=5e-6)
    for error in (exact.projected_bellman_error, exact.bellman_error):  # equal, since X has rank 7
        assert error(BAIRD, OFF_POLICY, BAIRD.initial_weights) == pytest.approx(8.22141, abs=5e-6)
    eigenvalues = exact.analyze(BAIRD, OFF_POLICY).eigenvalues
    assert eigenvalues == pytest.approx([-0.23925, -0.02218, 0, *[4 / 7] * 5], abs=5e-6)


def test_baird_expected_td():
    a, b, _ = exact.linear_system(BAIRD, OFF_POLICY)
    history = [BAIRD.initial_weights]
    for _ in range(1000):
        history.append(history[-1] + 0.01 * (b - a @ history[-1]))
    assert history[1][7] == pytest.approx(1.075771, abs=5e-7)
    assert history[-1] == pytest.approx([*[114.43372] * 6, 6.85003, 335.00121], abs=5e-6)


def test_baird_expected_tdc():
    a, b, c = exact.linear_system(BAIRD, OFF_POLICY)
    w, h = BAIRD.initial_weights, np.zeros(8)
    for _ in range(1000):
        w, h = w + 0.005 * (b - a @ w - (c - a).T @ h), h + 0.05 * (b - a @ w - c @ h)
    assert w[7] == pytest.approx(-2.33796, abs=5e-6)
    assert exact.value_error(BAIRD, OFF_POLICY, w) == pytest.approx(1.93546, abs=5e-6)
    assert stable(BAIRD, family="tdc", lr=0.005, secondary_ratio=10)


def test_baird_emphatic_limit():
    method = replace(OFF_POLICY, family="emphatic", n=None, lam=0.0, lr=0.03)
    assert exact.predict(BAIRD, method).stable
    assert exact.fixed_point(BAIRD, method) == pytest.approx(22 / 13 * np.array([1, 1, 1, 1, 1, 1, 4, -2]))


@pytest.mark.parametrize(
    ("shared", "field", "good", "bad"),
    [
        ({"vanishing": True}, "gamma", 15 / 17 - 1e-7, 15 / 17 + 1e-7),
        ({"vanishing": True, "n": None}, "lam", 0.924245, 0.924235),
        ({}, "n", 13, 12),
        ({}, "period", 77, 76),
    ],
)
def test_baird_thresholds(shared, field, good, bad):
    assert stable(BAIRD, **shared, **{field: good})
    assert not stable(BAIRD, **shared, **{field: bad})


@pytest.mark.parametrize(("n", "drift"), [(1, 0.099583), (3, -0.018185)])
def test_spiral_drift(n, drift):
    assert exact.spiral_drift(Spiral().model(), Method(gamma=0.9, n=n)) == pytest.approx(drift, abs=5e-7)


def test_kolter():
    def weight(p):
        return exact.fixed_point(Kolter(p).model(), OFF_POLICY)[0]

    assert exact.state_values(Kolter().model(), 0.99) == pytest.approx([1, 1.05])
    assert weight(0.5) == pytest.approx(0.9984, abs=5e-5)
    assert weight(0.71) == pytest.approx(3.676, abs=5e-4)
    assert weight(0.7113965) > 1000
    assert weight(0.7113975) < -1000


def test_thousand_state_walk():
    analysis = exact.analyze(RandomWalk(1000, -1, 0, jump=100, groups=10).model(), Method(gamma=1))
    assert analysis.least_value_error == pytest.approx(0.05438, abs=5e-6)
    assert analysis.errors["value_error"] == pytest.approx(0.11674, abs=5e-6)
    assert analysis.errors["projected_bellman_error"] == pytest.approx(0, abs=1e-12)


def test_boyan():
    assert exact.fixed_point(Boyan().model(), Method(gamma=1)) == pytest.approx([-24, -16, -8, 0])


def test_emphatic_td_has_the_better_fixed_point_on_collision():
    def mean_error(method):
        models = [Collision(seed).model() for seed in range(50)]
        return np.mean([exact.value_error(m, method, exact.fixed_point(m, method)) for m in models])

    td = replace(OFF_POLICY, gamma=0.9)
    assert mean_error(replace(td, family="emphatic", n=None, lam=0.0)) < mean_error(td) / 2
