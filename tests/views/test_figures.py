"""What the report's figures draw, read back from their artists."""

import numpy as np
import pytest

import td_deep
from td_deep.results.results import load
from td_deep.views.families import families, read_relatives
from td_deep.views.report import branches, curves, maps, tables
from td_deep.views.report.canvas import told_apart
from td_deep.views.report.evidence import Evidence
from td_deep.views.style import draw_known_band, new_figure
from tests.results.synthetic import condition, filled, followed_up, grid, overview

LR = "optimizer.lr"


def rising(condition, seed, points):
    return 1 + points * condition.config["optimizer"]["lr"]


@pytest.fixture
def followed(tmp_path):
    """By step 100 only the largest step size has crossed. One seed of the middle one does later."""
    calm, slow, fast = grid({LR: [0.001, 0.05, 1.0]})
    verdicts = ["stable"] * 2 + ["undecided", "stable"] + ["diverged"] * 2
    folder = filled(tmp_path, [calm, slow, fast], range(2), curve=rising, verdict=verdicts)
    folder.save(followed_up("f0", [slow], [0], curve=rising, points=[200, 400]))
    return Evidence(load(tmp_path))


def test_step_sizes_are_compared_at_one_horizon_and_the_undecided_are_not_drawn_as_safe(followed):
    line, triangles, hollow = next(curves.step_size_sensitivity(followed)).figure.axes[0].lines
    assert line.get_ydata().tolist() == [0, 0, 1]
    assert (triangles.get_xydata().tolist(), hollow.get_xydata().tolist()) == ([[0.05, 0.5]], [[0.05, 0]])


def test_a_follow_up_is_drawn_to_its_end(followed):
    [drawing] = curves.follow_ups(followed)
    assert drawing.figure.axes[0].lines[0].get_xydata()[-3:].tolist() == [[100, 6], [200, 11], [400, 21]]


def test_a_run_is_censored_where_it_was_last_seen(followed):
    assert followed.horizons.tolist() == [100, 100, 400, 100, 100, 100]
    table, _ = tables.divergence_times(followed)
    assert table.rows[1] == ("0.05", "1/2", "200", "200", "200")


def test_the_map_outlines_where_theory_says_that_it_diverges(tmp_path):
    words = ["stable", "stable", "stable", "diverges", "unknown", "diverges"]
    filled(tmp_path, grid({"gamma": [0.5, 0.9, 0.99], LR: [0.1, 1]}), [0], predicted=words)
    ax = next(maps.maps(Evidence(load(tmp_path)))).figure.axes[0]
    middles = sorted(tuple(segment.mean(0)) for segment in ax.collections[-1].get_segments())
    assert middles == [(0.5, 1), (0.5, 2), (1, 0.5), (1, 2.5), (1.5, 1), (1.5, 2)]


def test_five_swept_keys_give_each_bar_its_own_label(tmp_path):
    keys = [
        "exploration.start",
        "network.initial_scale",
        "optimizer.weight_decay",
        "target.period",
        "rule.lambda_",
    ]
    filled(tmp_path, grid({key: [0.125, 0.25] for key in keys}), [0], points=[0, 1])
    labels = maps.outcome_bars(Evidence(load(tmp_path))).figure.axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 32


@pytest.mark.parametrize("middles", [["one", "two"], ["a" + "-" * 50 + "1", "a" + "-" * 50 + "2", "b"]])
def test_long_names_that_differ_only_in_the_middle_stay_apart(middles):
    names = [f"{'x' * 40}{middle}{'y' * 40}" for middle in middles]
    short = told_apart([*names, names[0]], 24)
    assert (len(set(short)), short[0]) == (len(names), short[-1])
    assert max(map(len, short)) < 30


def test_overflow_between_snapshots_is_a_mark_and_no_slope():
    _, [[ax]] = new_figure()
    draw_known_band(
        ax, np.array([0, 10, 20, 30]), np.array([[1, 2, np.inf, np.inf]]), None, "black", log=True
    )
    line, cross = ax.lines
    np.testing.assert_equal(line.get_ydata(), [1, 2, np.nan, np.nan])
    assert (cross.get_marker(), list(cross.get_xdata())) == ("x", [20])


@pytest.mark.parametrize("where", [[], ["out=elsewhere"], ["out=parent"]])
@pytest.mark.ci
def test_a_parent_is_drawn_with_its_branches_from_either_folder(td, tmp_path, where):
    assert td("problem=w_2w", "seeds=2", "steps=100", "out=parent")[0] == 0
    run_id = td_deep.load("parent").runs["run_id"][1]
    _, out, _ = td("branch", "parent", run_id, "--at", "20", "target=none,hard", "gamma=0.1", *where)
    for path in (tmp_path / "parent", tmp_path / out.rpartition("td-deep board ")[2].split()[0]):
        [family] = families(overview(path), read_relatives([path]))
        ax = branches.drawing("branches", family).figure.axes[0]
        lines = {line.get_label(): line for line in ax.lines}
        parent, *others = (
            lines[name].get_ydata() for name in ("parent", "gamma=0.1", "target=hard gamma=0.1")
        )
        assert parent[-1] == pytest.approx(1.08**100, rel=1e-4)
        assert all(other[20] == parent[20] and other[-1] < 10 for other in others)
        assert [20, 20] in [list(line.get_xdata()) for line in ax.lines]


def test_a_branch_whose_parent_is_gone_says_so(tmp_path):
    branch = condition({"gamma": 0.5})
    branch.config["parent"] = {"run": "r404", "step": 30, "config": condition().config}
    filled(tmp_path, [branch], [0])
    section = branches.section(families(overview(tmp_path), []))
    assert section.warnings == ["The folder of the parent r404 was not found."]
    assert section.tables[0][0].columns["run"] == ["gamma=0.5"] == [load(tmp_path).label(branch.id)]
