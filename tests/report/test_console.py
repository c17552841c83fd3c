import io

from rich.console import Console

from td_deep.report.console import print_summary
from td_deep.results.results import load
from tests.results.synthetic import filled, grid


def printed(out):
    file = io.StringIO()
    print_summary(load(out), Console(file=file, width=80))
    return file.getvalue()


def test_the_table_has_shares_and_failures_but_no_empty_column(tmp_path):
    def by_gamma(condition, seed, points):
        return [1, 200 if condition.config["gamma"] > 0.6 and seed < 15 else 2]

    filled(
        tmp_path / "a b", grid({"gamma": [0.5, 0.9]}), range(31), points=[0, 1], curve=by_gamma, failed=[30]
    )
    text = printed(tmp_path / "a b")
    header, _, calm, wild = (line.split() for line in text.splitlines()[:4])
    assert header == ["gamma", "diverged", "95%", "CI", "failed", "error", "peak"]
    assert calm == ["0.5", "0/30", "0-11%", "1", "1", "2"]
    assert wild == ["0.9", "15/30", "33-67%", "1", "50.5", "101"]
    assert "2 runs failed, the first in gamma=0.5: RuntimeError: no luck" in text
    assert f"tensorboard --logdir '{tmp_path / 'a b' / 'tensorboard'}'" in text


def test_a_large_grid_of_odd_names_is_capped_and_fits(tmp_path):
    names = ["[red]x[/red]\x1b[2J", "a_very_long_name " * 5]
    filled(tmp_path, grid({"variant": names, "gamma": [step / 30 for step in range(30)]}), [0])
    text = printed(tmp_path)
    assert text.count("/1 ") == 40
    assert "40 of 60 conditions" in text
    assert "[red]x[/red]" in text
    assert "\x1b" not in text
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 80
