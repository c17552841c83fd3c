"""Event files are read back by TensorBoard's own loader, checksums included."""

import os
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator as Server
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from td_deep.core.errors import InputError
from td_deep.results.results import load
from td_deep.views.publishing import PublishedFolder, export
from tests.results.synthetic import condition, filled, followed_up, grid, overview, pack, run_id, under_way

ONE = condition()
MAGNITUDE = "1_divergence/log10_max_value"


def read(out, name="baird"):
    [name] = [
        found
        for found in os.listdir(out / "tensorboard")
        if name in (found.split(", ")[-1], found.split(" ~")[0])
    ]
    keep_all = dict.fromkeys(["scalars", "images", "histograms"], 0)
    return EventAccumulator(str(out / "tensorboard" / name), keep_all, purge_orphaned_data=False).Reload()


def curve(events, tag):
    return [event.value for event in events.Scalars(tag)]


def views(out):
    return {
        name for name in os.listdir(out / "tensorboard") if not name.startswith(("summary", "! unfinished"))
    }


def test_one_overflowed_seed_in_twenty_shows_in_the_share_and_the_maximum(tmp_path):
    def one_overflows(condition, seed, points):
        return [0.1, np.nan if seed == 0 else 1]

    filled(tmp_path, [ONE], range(21), points=[0, 5], curve=one_overflows, failed=[20]).publish()
    events = read(tmp_path)
    assert curve(events, "1_divergence/diverged_share") == pytest.approx([0, 0.05])
    assert curve(events, MAGNITUDE) == curve(events, "8_bands/log10_max_value/p90") == [-1, 0]
    assert curve(events, f"{MAGNITUDE}_worst_seed") == [-1, 39]


def test_an_overflowing_run_gets_charts_of_every_kind(tmp_path):
    fast = condition({"optimizer.lr": 1000.0})
    filled(tmp_path, [fast], [0], points=np.arange(21), rich=True).publish()
    events = read(tmp_path)
    tags = events.Tags()["scalars"]
    marked = [tag for tag in tags if not np.isfinite(curve(events, tag)).all()]
    assert marked == ["4_network/symlog_kernel_eigenvalue"]  # a snapshot, whose overflow is no slope
    assert not [tag for tag in tags if "bands" in tag or "worst" in tag]
    assert curve(events, marked[0]) == pytest.approx([0, 500 / np.log(10), np.nan], nan_ok=True)
    assert curve(events, "5_values/symlog_values/state_01")[-1] == -39
    assert curve(events, "7_by_episode/episode_return") == [1, 2]
    assert events.Scalars("2_performance/episode_return")[0].step == 1
    assert [event.step for event in events.Images("5_values/value_surface")] == [0, 10, 20]
    first = events.Histograms("4_network/log10_weights")[0].histogram_value
    assert (first.min, first.max, first.num) == (-1.5, 1, 50)


def test_every_point_of_an_exported_run_is_kept(tmp_path):
    def spike(condition, seed, points):
        return np.where(points == 3217, 1e6 if seed else 1, 1)

    record = pack("p0", [ONE], range(2), points=np.arange(5000), curve=spike)
    record.curves.values.pop("value_error")
    folder = PublishedFolder(tmp_path)
    folder.prepare([ONE], [])
    folder.save(record)
    export(tmp_path, [run_id(ONE, 1)])
    PublishedFolder(tmp_path).publish()
    values = curve(read(tmp_path, "baird seed=1"), MAGNITUDE)
    assert (len(values), max(values), np.flatnonzero(values).tolist()) == (5000, 6, [3217])
    with pytest.raises(InputError, match="r404: no such condition or finished run"):
        export(tmp_path, ["r404"])


def test_each_step_appears_once_as_a_sweep_advances_falls_back_and_ends(tmp_path):
    folder = PublishedFolder(tmp_path)
    folder.prepare([ONE], [])
    running = Server(str(tmp_path / "tensorboard" / "baird"), size_guidance={"tensors": 0})
    for count in (3, 6, 4, 8):
        record = pack("p0", [ONE], range(2), points=np.arange(count))
        folder.save(record) if count == 8 else folder.save_progress(under_way(record))
        folder.publish()
        assert [event.step for event in read(tmp_path).Scalars(MAGNITUDE)] == list(range(count))
        assert [event.step for event in running.Reload().Tensors(MAGNITUDE)] == list(range(count))
    for path in (tmp_path / "tensorboard" / "baird").iterdir():
        os.utime(path, (0, 0))
    PublishedFolder(tmp_path).publish()
    [path] = (tmp_path / "tensorboard" / "baird").iterdir()
    assert path.stat().st_mtime == 0  # unchanged, so not written again


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_while_rewriting_repeats_no_step(tmp_path, monkeypatch, renames):
    folder, rename, done = filled(tmp_path, [ONE], [0]), Path.replace, []
    folder.publish()
    folder.save_progress(under_way(pack("p1", [ONE], [1])))

    def dying(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(path, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        with pytest.raises(KeyboardInterrupt):
            folder.publish()
    assert len(curve(read(tmp_path), MAGNITUDE)) == 11
    PublishedFolder(tmp_path).publish()
    assert len(curve(read(tmp_path), f"{MAGNITUDE}_worst_seed")) == 11


def test_views_are_renamed_as_the_grid_grows(tmp_path):
    filled(tmp_path, [ONE], [0]).publish()
    filled(tmp_path, [condition({"gamma": 0.5})], [0]).publish()
    assert views(tmp_path) == {"gamma=0.5", "gamma=0.9"}


def test_users_names_stay_inside_the_folder_and_stay_text(tmp_path):
    names = ["../up", "a/b", "A|B", "x" * 300, "```\n<b>bold</b>"]
    filled(tmp_path / "out", grid({"variant": names}), [0]).publish()
    found = views(tmp_path / "out")
    assert len({name.lower() for name in found}) == 5
    assert max(map(len, found)) < 140
    assert len(list(tmp_path.glob("out/tensorboard/*/events*"))) == 6
    [odd] = [name for name in found if "bold" in name]
    text = read(tmp_path / "out", odd).Tensors("config")[0].tensor_proto.string_val[0]
    assert "&lt;b&gt;bold" in markdown_to_safe_html(text)


def test_hparams_share_their_keys_and_differ_in_trial_ids(tmp_path):
    conditions = [ONE, condition({"target": "hard", "target.period": 5, "gamma": 0.5})]
    trials = []
    for out in (tmp_path / "a", tmp_path / "b"):
        filled(out, conditions, [0], swept=["target.period"]).publish()
        for name in views(out):
            [content] = read(out, name).PluginTagToContent("hparams").values()
            trials.append(parse_session_start_info_plugin_data(content))
    assert len({trial.group_name for trial in trials}) == 4
    assert {frozenset(trial.hparams) for trial in trials} == {frozenset({"target", "target.period", "gamma"})}
    assert {trial.hparams["gamma"].number_value for trial in trials} == {0.5, 0.9}


def test_a_large_grid_gets_an_overview(tmp_path):
    def by_rule(condition, seed, points):
        return [1, 100 if condition.config["rule"]["name"] == "td" else 1]

    conditions = grid({"rule": ["td", "mc"], "gamma": [step / 100 for step in range(74)]})
    filled(tmp_path, conditions, [0], points=[0, 1], curve=by_rule).publish()
    assert len(views(tmp_path)) == 39
    for name, share in {"rule=td": 1, "rule=mc": 0, "gamma=0..0.02": 0.5, "all_conditions": 0.5}.items():
        assert curve(read(tmp_path, name), "1_divergence/diverged_share") == [0, share]
    table = read(tmp_path, "summary").Tensors("0_summary")[0].tensor_proto.string_val[0]
    assert conditions[-1].id.encode() in table
    assert "! 1 of 1 blew up, rule=td gamma=0" in views(tmp_path)
    export(tmp_path, [conditions[-1].id])
    assert "rule=mc gamma=0.73" in views(tmp_path)


def test_problems_are_pooled_only_in_numbers_without_a_unit(tmp_path):
    conditions = grid({"problem": ["baird", "cliff"], "gamma": [step / 100 for step in range(20)]})
    filled(tmp_path, conditions, [0], points=[0, 1]).publish()
    assert MAGNITUDE in read(tmp_path, "problem=cliff").Tags()["scalars"]
    pooled = read(tmp_path, "all_conditions").Tags()["scalars"]
    assert MAGNITUDE not in pooled
    assert "1_divergence/log10_value_ratio" in pooled


def test_a_curve_is_the_log_of_the_true_median(tmp_path):
    def spread(condition, seed, points):
        return [1e-30, 10.0 ** (20 * seed)]

    filled(tmp_path, [ONE], range(2), points=[0, 5], curve=spread).publish()
    assert curve(read(tmp_path), MAGNITUDE) == pytest.approx([-30, np.log10(5e19)])
    assert load(tmp_path).summary()["max_value"].item() == 5e19


def test_the_first_screen_counts_runs_under_way(tmp_path):
    fast, slow, waiting = (condition({"optimizer.lr": lr, "gamma": 0.99}) for lr in (2.0, 0.0, 0.5))
    folder = filled(tmp_path, [slow], range(4))
    folder.prepare([fast, waiting], [])
    folder.save_progress(under_way(pack("p1", [fast], [0], points=[0, 10, 20, 30])))
    folder.publish()
    assert overview(tmp_path).headline == "1 of 5 runs blew up so far, and 1 is still out of range"
    events = read(tmp_path, "! unfinished")
    assert sorted({tag.partition("/")[0] for tag in events.Tags()["scalars"]}) == [
        "0.1 Unfinished. optimizer.lr=2: 1 of 1 blew up so far (median step 10), 1 still out of range. "
        "Outlook: 1 unfinished.",
        "0.2 Unfinished. optimizer.lr=0: 0 of 4 blew up. Median peak 1, value error 0.5. Outlook: 4 stable.",
    ]
    assert not events.Tags()["images"]
    assert (
        b"is unfinished, with 2 runs still to come"
        in events.Tensors("0_summary")[0].tensor_proto.string_val[0]
    )


def test_a_run_under_way_has_its_exact_crossing_where_that_was_stored(tmp_path):
    folder = PublishedFolder(tmp_path)
    folder.prepare([ONE], [])
    record = pack("p0", [ONE], range(3), points=[0, 500], curve=lambda *_: [1, 2])
    folder.save_progress(under_way(record, diverged_at=np.array([123, 640, np.nan])))
    seen = overview(tmp_path)
    assert seen.results.runs["outcome"].tolist() == ["came_back", "out_of_range", "in_range"]
    assert seen.table([ONE.id])["median step"] == ["123"]


@pytest.mark.parametrize("count", [3, 39, 60])
def test_exports_take_the_place_of_other_runs_so_that_the_text_tab_stays(tmp_path, count):
    conditions = grid({"gamma": [step / 100 for step in range(count)]})
    filled(tmp_path, conditions, range(13), points=[0, 1], curve=lambda *_: [1, 99]).publish()
    singles = [run_id(each, seed) for each in conditions[:3] for seed in range(13)]
    for exported in (1, 30, 39):
        export(tmp_path, singles[:exported])
        assert len(os.listdir(tmp_path / "tensorboard")) <= 40
        assert sum("seed=" in name for name in views(tmp_path)) == exported


def test_a_follow_up_has_charts_of_its_own_and_leaves_the_others_at_their_horizon(tmp_path):
    def rising(condition, seed, points):
        return 1 + points / 20 * (seed < 2)

    folder = filled(tmp_path, [ONE], range(4), curve=rising, verdict=["undecided"] * 2 + ["stable"] * 2)
    folder.save(followed_up("f0", [ONE], range(2), curve=rising, points=[150, 200]))
    folder.publish()
    events = read(tmp_path)
    ends = {tag: events.Scalars(tag)[-1] for tag in events.Tags()["scalars"] if tag.startswith("1_")}
    assert {
        tag: (end.step, round(end.value, 2)) for tag, end in ends.items() if "share" in tag or "follow" in tag
    } == {
        "1_divergence/blew_up_share": (100, 0),
        "1_divergence/diverged_share": (100, 0),
        "1_divergence/blew_up_share_with_follow_up": (200, 0.5),
        "1_divergence/log10_value_ratio_with_follow_up": (200, 1.04),
    }
