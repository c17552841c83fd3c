"""Comparisons of made-up runs, whose right answers can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from td_deep.core.errors import InputError
from td_deep.results.comparison import compare
from td_deep.results.results import load
from td_deep.views.report.page import write_report
from tests.results.synthetic import condition, filled, grid

LR = "optimizer.lr"
BEST = {"td": 0.1, "mc": 1.0}


def bowl(condition, seed, points):
    """The value error is half of this: at each rule's best step size, 0.1 for td and 0.01 for mc."""
    config = condition.config
    rule, units = config["rule"]["name"], 1000 if config["problem"]["name"] == "cliff" else 1
    miss = abs(np.log10(config["optimizer"]["lr"] / BEST[rule]))
    return np.full(len(points), 2 * units * 10**miss * (0.1 if rule == "td" else 0.01) * (1 + seed / 100))


def folder(path, seeds=6, curve=bowl, **axes):
    filled(path, grid({"rule": ["td", "mc"], LR: [0.01, 0.1, 1.0], **axes}), range(seeds), curve=curve)
    return load(path)


def test_each_method_is_tuned_and_an_edge_is_named(tmp_path):
    compared = compare(folder(tmp_path), "rule", [LR])
    td, mc = compared.table().itertuples()
    assert (td.tuned, mc.tuned, td.seeds, compared.tuning_seeds) == (f"{LR}=0.1", f"{LR}=1", 4, [0, 3])
    assert td.score == td.area == pytest.approx(0.1 * (1.01 * 1.02 * 1.04 * 1.05) ** 0.25)
    assert (mc.gain_low, mc.gain, mc.gain_high) == pytest.approx((0.1, 0.1, 0.1))
    [warning] = compared.warnings
    assert warning.startswith(f"mc: its best {LR}, 1, is the highest")


def test_the_seeds_that_are_reported_have_no_say_in_tuning(tmp_path):
    def lucky(condition, seed, points):
        suits = condition.config["optimizer"]["lr"] == (0.1 if seed % 3 == 0 else 1.0)
        return np.full(len(points), 0.002 if suits else 200)

    table = compare(folder(tmp_path, curve=lucky), "rule", [LR]).table()
    assert set(table["tuned"]) == {f"{LR}=0.1"}
    assert table[["score", "diverged"]].to_numpy() == pytest.approx(np.array([[100, 4]] * 2))


def test_a_setting_that_overflows_is_not_chosen(tmp_path):
    def risky(condition, seed, points):
        lr = condition.config["optimizer"]["lr"]
        return np.full(len(points), np.nan if lr == 1 and seed == 0 else 1 / lr)

    assert set(compare(folder(tmp_path, curve=risky), "rule", [LR]).table()["tuned"]) == {f"{LR}=0.1"}


def test_a_tie_in_tuning_is_named_and_is_no_best_value(tmp_path):
    def flat_from_a_tenth(condition, seed, points):
        return np.full(len(points), 1 / min(condition.config["optimizer"]["lr"], 0.1))

    compared = compare(folder(tmp_path, curve=flat_from_a_tenth), "rule", [LR])
    assert compared.table()["tied"].tolist() == [f"{LR}=1"] * 2
    assert compared.warnings[0] == f"td: tuning is a tie between {LR}=0.1 and {LR}=1. The first is reported."
    assert len(compared.warnings) == 2


def test_intervals_over_tasks_stay_within_the_scale(tmp_path):
    def by_seed(condition, seed, points):
        return np.full(len(points), 10.0 ** (seed % 2))

    across = compare(
        folder(tmp_path, 3, by_seed, problem=["baird", "cliff"], **{LR: [0.1]}), "rule"
    ).across_tasks()
    assert across[["iqm_low", "iqm_high"]].to_numpy().tolist() == [[0, 1]] * 2


def test_tasks_in_other_units_weigh_the_same(tmp_path):
    compared = compare(folder(tmp_path, problem=["baird", "cliff"]), "rule", [LR], baseline="td")
    assert list(compared.tasks) == ["problem=baird", "problem=cliff"]
    td, mc = compared.across_tasks().itertuples()
    assert 0 < td.iqm < 0.02
    assert 0.98 < mc.iqm < 1
    assert (mc.improvement, mc.improvement_low > 0.5) == (1, True)


def test_a_setting_that_only_one_method_has_splits_that_method(tmp_path):
    conditions = [condition({"rule": "mc"}), *grid({"rule.n": [1, 4]})]
    filled(tmp_path, conditions, range(2), curve=bowl)
    assert compare(load(tmp_path), "rule").methods == ["mc", "td rule.n=1", "td rule.n=4"]


def test_several_folders_are_one_comparison(tmp_path):
    whole = compare(folder(tmp_path / "whole"), "rule", [LR]).table()
    parts = [
        folder(tmp_path / "td", rule=["td"]),
        folder(tmp_path / "mc", rule=["mc"]),
        folder(tmp_path / "again", 3),
    ]
    pd.testing.assert_frame_equal(compare(parts, "rule", [LR]).table(), whole)


def test_unequal_budgets_are_pointed_out(tmp_path):
    parts = [folder(tmp_path / "td", rule=["td"]), folder(tmp_path / "mc", rule=["mc"], steps=[200])]
    assert "also differ in steps" in compare(parts, "rule", [LR]).warnings[0]


def test_the_direction_of_a_metric_can_be_given(tmp_path):
    table = compare(folder(tmp_path), "rule", [LR], "value_error:max").table()
    assert table["tuned"][1] == f"{LR}=0.01"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"compare": "rool"}, "compare: no run has the setting rool"),
        ({"compare": "gamma"}, "compare: every run has the same gamma"),
        ({"compare": "rule", "tune": ["rule"]}, "names the methods"),
        ({"compare": "rule", "tune": [LR]}, "needs seeds to tune on"),
        ({"compare": "rule", "baseline": "sarsa"}, "not among the methods, which are td, mc"),
        ({"metric": "greedy_return"}, "metric: these runs have no greedy_return"),
        ({"metric": "value_error:best"}, "value_error:min or value_error:max"),
        ({"tune": [LR]}, "needs --compare"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_is_written(tmp_path, options, words):
    folder(tmp_path, seeds=1)
    with pytest.raises(InputError, match=words):
        write_report(tmp_path, **options)
    assert not (tmp_path / "report").exists()


def test_a_report_does_not_take_over_a_folder_of_the_users(tmp_path):
    folder(tmp_path / "out", seeds=1)
    (tmp_path / "paper" / "figures").mkdir(parents=True)
    with pytest.raises(InputError, match="not a td_deep report"):
        write_report(tmp_path / "out", to=tmp_path / "paper")
