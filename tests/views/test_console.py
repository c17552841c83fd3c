import io

from rich.console import Console

from td_deep.results.results import load
from td_deep.views.console import print_summary
from tests.results.synthetic import filled, grid


def printed(out, width=80):
    file = io.StringIO()
    print_summary(load(out), Console(file=file, width=width))
    return file.getvalue()


def test_the_table_has_shares_and_failures_but_no_empty_column(tmp_path):
    def by_gamma(condition, seed, points):
        return [1, 200 if condition.config["gamma"] > 0.6 and seed < 15 else 2]

    filled(
        tmp_path / "a b", grid({"gamma": [0.5, 0.9]}), range(31), points=[0, 1], curve=by_gamma, failed=[30]
    )
    text = printed(tmp_path / "a b", 100)
    _, header, _, calm, wild = (" ".join(line.split()) for line in text.splitlines()[:5])
    assert header == "gamma blew up 95% CI out step peak error outlook"
    assert calm == "0.5 0/30 0-11% 2 1 1 failed, 30 stable"
    assert wild.startswith("0.9 15/30 33-67% 15 1 101 50.5 15 diverged")
    assert "2 runs failed, the first in gamma=0.5: RuntimeError: no luck" in text
    assert f"td-deep board '{tmp_path / 'a b'}'" in text


def test_a_large_grid_of_odd_names_is_capped_and_fits(tmp_path):
    names = ["[red]x[/red]\x1b[2J", "a_very_long_name " * 5]
    filled(tmp_path, grid({"variant": names, "gamma": [step / 30 for step in range(30)]}), [0])
    text = printed(tmp_path)
    assert text.count("/1 ") == 40
    assert "40 of 60 conditions" in text
    assert "[red]x[/red]" in text
    assert "\x1b" not in text
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 80
