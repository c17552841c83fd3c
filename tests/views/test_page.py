import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from td_deep.core.errors import InputError
from td_deep.results.results import load
from td_deep.views.markup import Table, to_latex
from td_deep.views.publishing import PublishedFolder
from td_deep.views.report import about, curves, maps, tables
from td_deep.views.report.differences import compare
from td_deep.views.report.evidence import Evidence
from td_deep.views.report.page import write_report
from td_deep.views.report.selection import representative
from td_deep.views.style import draw_band, new_figure
from tests.results.synthetic import EMPTY, condition, filled, grid, overview, pack

ODD = "=a_b 5%|<b>$^$\\x λ"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    filled(out, grid({"variant": [ODD, "_plain"], "optimizer.lr": [0.0, 1000.0]}), range(5), failed=[4])
    (out / "study").mkdir()
    finding = {"statement": "It <i>grows</i>", "outcome": "contradicted", "evidence": "0 of 4"}
    (out / "study" / "findings.json").write_text(
        json.dumps({"study": "s", "claim": "c", "findings": [finding]})
    )
    return write_report(out).parent


@pytest.mark.ci
def test_the_page_is_self_contained_and_leads_with_the_study(report):
    page = (report / "index.html").read_text(encoding="utf-8")
    sources = re.findall(r'src="(.{14})', page)
    assert sources == ["data:image/png"] * 9
    assert len(list(report.glob("figures/*.pdf"))) == 9
    assert page.index("It &lt;i&gt;grows") < page.index("<h2")
    assert "5%|&lt;b&gt;" in page
    assert "<b>" not in page
    captions = re.findall("<figcaption>(.*)</figcaption>", page)
    assert all("4 seeds per condition" in caption for caption in captions)


def test_odd_names_survive_in_csv_and_markdown(report):
    assert pd.read_csv(report / "tables" / "conditions.csv")["variant"][0] == f"'{ODD}"
    html = (
        MarkdownIt().enable("table").render((report / "tables" / "conditions.md").read_text(encoding="utf-8"))
    )
    assert "<td>=a_b 5%|&lt;b&gt;$^$\\x λ</td>" in html


def test_latex_escapes_names_and_sets_signs():
    latex = to_latex(Table("t", "50%", {"name": ["[a_b]--<日"], "n": ["-1e-3, 0-5%"]}, names=1))
    assert r"{[}a\_b{]}-{}-\textless{}{[}U+65E5{]} & $-$1e-3, 0--5\% \\" in latex


def test_differences_are_paired_by_seed(tmp_path):
    def scaled(condition, seed, points):
        return [1, 10.0**seed * (100 if condition.config["target"]["name"] == "hard" else 1)]

    none, hard = condition(), condition({"target": "hard", "target.period": 5})
    folder = filled(tmp_path, [none], range(5), points=[0, 1], curve=scaled)
    folder.prepare([hard], [])
    folder.save(pack("p1", [hard], range(1, 7), points=[0, 1], curve=scaled))
    [row] = compare(Evidence(load(tmp_path))).table.itertuples()
    assert (row.change, row.pairs, row.blew_up) == ("target=hard vs none", 4, 0.25)
    assert (row.peak_ratio_low, row.peak_ratio, row.peak_ratio_high) == pytest.approx((2, 2, 2))


def test_deterministic_conditions_get_no_intervals(tmp_path):
    filled(tmp_path, grid({"gamma": [0.5, 0.99]}), range(4), deterministic=True)
    evidence = Evidence(load(tmp_path))
    [row] = compare(evidence).table.itertuples()
    assert row.pairs == 1
    assert np.isnan(row.peak_ratio_low)
    assert tables.conditions(evidence, overview(tmp_path))[0].columns["95% CI"] == ["exact", "exact"]


def test_time_to_divergence_is_censored(tmp_path):
    filled(tmp_path, [condition()], range(4), diverged_at=[20, 50, np.nan, np.nan])
    table, _ = tables.divergence_times(Evidence(load(tmp_path)))
    assert table.rows == [("baird", "2/4", "20", "50", "> 100")]


def test_a_large_grid_is_thinned_and_says_so(tmp_path):
    def by_size(condition, seed, points):
        return [1, 100 * condition.config["optimizer"]["lr"]]

    conditions = grid({"gamma": [step / 20 for step in range(14)], "optimizer.lr": [0.01, 0.02, 1]})
    filled(tmp_path, conditions, [0], points=[0, 1], curve=by_size)
    evidence = Evidence(load(tmp_path))
    assert "40 of 42 conditions" in maps.outcome_bars(evidence).caption
    sensitivity = next(curves.step_size_sensitivity(evidence))
    assert "12 of 14 panels" in sensitivity.caption
    assert sensitivity.figure.axes[0].lines[0].get_xydata().tolist() == [[0.01, 0], [0.02, 0], [1, 1]]


def test_a_thinned_figure_keeps_each_rare_finding(tmp_path):
    conditions = grid({"gamma": [step / 200 for step in range(120)]})
    verdicts = ["diverged"] * 60 + ["stable"] * 60
    verdicts[7], verdicts[93], verdicts[101] = "recovered", "growing", "undecided"
    filled(tmp_path, conditions, [0], verdict=verdicts)
    shown = representative(load(tmp_path).summary(), 8)
    assert shown[["diverged", "growing", "undecided", "recovered", "stable"]].sum().tolist() == [
        4,
        1,
        1,
        1,
        1,
    ]


def test_printed_numbers_are_the_true_ones(tmp_path):
    def tiny(condition, seed, points):
        return [1, 372 if condition.config["gamma"] == 0.5 else 372e-30 * (1 + seed)]

    filled(
        tmp_path,
        grid({"gamma": [0.5, 0.9], "rule.n": [1, 2], "steps": [1, 2]}),
        [0],
        points=[0, 1],
        curve=tiny,
    )
    evidence = Evidence(load(tmp_path))
    assert compare(evidence).table["value_error"].min() == pytest.approx(-30)
    _, errors = maps.maps(evidence)
    [ax, _] = errors.figure.axes
    assert sorted(text.get_text() for text in ax.texts) == ["1.86e-28"] * 4 + ["186"] * 4
    assert (
        sorted(tables.conditions(evidence, overview(tmp_path))[0].columns["value error"])
        == ["1.86e-28"] * 4 + ["186"] * 4
    )
    assert len(ax.get_xticklabels()) * len(ax.get_yticklabels()) == 8


def test_problems_are_not_subtracted_from_each_other(tmp_path):
    filled(tmp_path, grid({"problem": ["baird", "cliff"], "gamma": [0.5, 0.9]}), range(2))
    assert set(compare(Evidence(load(tmp_path))).table["change"]) == {"gamma=0.9 vs 0.5"}


def test_the_report_says_which_runs_came_from_which_code(tmp_path):
    folder = filled(tmp_path, [condition()], [0, 1, 2, 5])
    assert about.code_table(load(tmp_path)) == []
    folder.save(replace(pack("p1", [condition()], [3, 4]), provenance={"code": "older"}))
    [(table, _)] = about.code_table(load(tmp_path))
    assert [row[1:] for row in table.rows] == [("baird", "0 to 2, 5", "4"), ("baird", "3 to 4", "2")]
    assert table.rows[1][0] == "older"


def test_a_folder_with_nothing_good_to_show(tmp_path):
    folder = PublishedFolder(tmp_path)
    folder.prepare([condition()], [])
    with pytest.raises(InputError, match="is unfinished, and has no runs"):
        write_report(tmp_path)
    folder.save(replace(pack("p0", [condition()], [0], failed=[0]), curves=EMPTY, parameters={}))
    assert "RuntimeError: no luck" in write_report(tmp_path).read_text(encoding="utf-8")
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "findings.json").write_text('{"study": "s"}')
    with pytest.raises(InputError, match=r"findings\.json: damaged at 'claim'"):
        write_report(tmp_path)


def test_a_band_draws_overflow_at_the_top():
    _, [[ax]] = new_figure()
    draw_band(ax, [0, 1, 2], [[1, 2, np.inf], [1, np.nan, np.nan], [1, 3, 4]])
    middle, worst = (list(line.get_ydata()) for line in ax.lines)
    assert (middle, worst) == ([1, 3, 1e12], [1, 1e12, 1e12])
