import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from td_deep import exact
from td_deep.compiler.transfers import read
from td_deep.engines.phases import SAMPLE
from td_deep.metrics import tridiagonal
from td_deep.metrics.representation import measure, sample, summarize
from tests.support import blueprint, slow, stepped


def snapshot(engine):
    engine.advance([SAMPLE])
    return summarize(read(engine.look(range(engine.count))))


def inside(config):
    engine = stepped(config, "eager")
    return engine, snapshot(engine)


def test_for_linear_values_the_kernel_eigenvalue_is_that_of_minus_a():
    config = "problem=baird updates=expected dtype=float64 steps=1"
    a = exact.linear_system(blueprint(config).task.model, exact.Method(gamma=0.99, off_policy=True)).a
    found = stepped(config, "eager").inspect(
        lambda run, whole: measure(run.agent, whole.agent, sample(run.agent, whole.agent))
    )
    assert summarize(read(found))["kernel_eigenvalue"].item() == pytest.approx(
        np.linalg.eigvals(-a).real.max()
    )


def test_feature_diagnostics_match_the_hidden_layer_worked_out_by_hand():
    config = (
        "problem=w_2w network=mlp network.depth=1 network.width=16 updates=expected dtype=float64 steps=1"
    )
    engine, found = inside(config)
    weights = {name: weight[0] for name, weight in engine.run_state.agent.weights.items()}
    one, two, end = (
        torch.relu(weights["layers.0.weight"][:, 0] * x + weights["layers.0.bias"]) for x in (1, 2, 0)
    )
    assert found["coadaptation"].item() == pytest.approx((one @ two + two @ end).item() / 2)
    assert found["dead_units"].item() == ((one == 0) & (two == 0)).float().mean().item()
    assert found["effective_rank"].item() == 2
    logs = np.log10(np.abs(np.concatenate([weight.flatten() for weight in weights.values()])))
    assert found["weight_histogram"][0].tolist() == np.histogram(logs, 40, (-10, 10))[0].tolist()


@pytest.mark.parametrize("config", ["problem=cartpole rule=c51", "problem=pendulum rule=td3"])
def test_features_are_the_hidden_layers_whatever_the_head(config):
    """With the last hidden layer's weights at zero, its features are its rectified biases."""
    engine = stepped(f"{config} network.layers=[5,6] batch_size=4 steps=3 replay.warmup=0", "eager")
    weights = engine.run_state.agent.weights
    weights["layers.1.weight"].zero_()
    features = weights["layers.1.bias"].relu().flatten()
    found = snapshot(engine)
    assert found["coadaptation"].item() == pytest.approx((features @ features).item())
    assert found["dead_units"].item() == pytest.approx((features == 0).float().mean().item())
    assert found["effective_rank"].item() == 1
    assert np.isfinite(found["kernel_eigenvalue"])


@pytest.mark.parametrize("config", ["problem=cartpole network.width=8", slow("problem=pendulum rule=td3")])
@pytest.mark.ci
def test_generated_code_sees_what_plain_pytorch_sees(config):
    config += " batch_size=4 steps=30 replay.warmup=0 dtype=float64 seeds=2"
    native, eager = (snapshot(stepped(config, route)) for route in ("native", "eager"))
    assert native.keys() == eager.keys()
    for name, values in eager.items():
        np.testing.assert_allclose(native[name], values, rtol=1e-6, atol=1e-9, err_msg=name)


@given(st.integers(1, 9), st.integers(0, 12), st.sampled_from([1e-140, 1, 1e140]), st.integers(0, 99))
def test_two_bands_keep_a_gram_matrixs_eigenvalues(size, rank, scale, seed):
    features = np.random.default_rng(seed).normal(size=(rank, size)).clip(0) * scale
    gram = features.T @ features
    matrices = tridiagonal.begin(torch.tensor(gram))
    for _ in range(size):
        matrices = tridiagonal.reflect(**matrices)
    found = np.linalg.eigvalsh(tridiagonal.expanded(matrices["bands"][None].numpy()))[0]
    np.testing.assert_allclose(found, np.linalg.eigvalsh(gram / max(gram.max(), 1e-300)), atol=1e-13)


def test_an_overflowed_run_gets_nan_and_spares_its_neighbor():
    matrices = np.stack([np.eye(3), np.full((3, 3), np.nan)])
    found = summarize({"kernel": -matrices, "gram": matrices})
    np.testing.assert_equal(found["kernel_eigenvalue"], [-1, np.nan])
    np.testing.assert_equal(found["effective_rank"], [3, np.nan])


def test_greedy_evaluation_finds_the_cliffs_shortest_path_and_is_capped(train):
    results = train(
        "problem=cliff rule=q_learning optimizer.lr=0,0.5 steps=40000 diagnostics.evaluation_cap=13"
    )
    idle, trained = results.curves.groupby("run_id", sort=False).last().itertuples()
    assert (trained.greedy_return, trained.realized_return) == (-13, -13)
    assert trained.predicted_value == pytest.approx(-13, abs=1e-3)
    assert -1300 <= idle.greedy_return <= -13
    assert idle.predicted_value == 0


@pytest.mark.ci
def test_a_two_dimensional_task_gets_a_value_surface(train):
    _, surface = train("problem=mountain_car steps=50 network.width=8").series("value_surface")
    assert surface.ndim == 4
    assert surface.std() > 0


def test_the_target_gap_shows_even_when_logging_falls_on_every_copy(train):
    results = train("problem=w_2w target=hard target.period=10 steps=10 diagnostics.log_every=10")
    assert results.curves["target_gap"].tolist() == pytest.approx([0, 2 * 0.8 * (1 - 0.9**9)])
