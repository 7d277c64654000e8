"""What a run shows to whoever monitors it: the gate's checks, and the report's sample lists."""

import json
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import embedded, make_pairs, make_scores, write_table

import recblend
from recblend import cli

MODELS = {
    "als": make_scores([(user, item, -float(item)) for user in range(4) for item in range(1, 6)]),
    "new": make_scores([(0, 5, 1.0)]),
}
FAILED_CHECKS = [
    {"check": "min-coverage", "model": "als", "threshold": 0.9, "value": 1, "passed": True},
    {"check": "min-coverage", "model": "new", "threshold": 0.9, "value": 0.25, "passed": False},
    {"check": "min-full", "model": None, "threshold": 0.5, "value": 1, "passed": True},
]


def write_models():
    return [str(write_table(f"{name}.csv", table)) for name, table in MODELS.items()]


def test_a_failed_gate_prints_its_json_and_writes_only_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = "-k 2 --min-coverage 0.9 --min-full 0.5 --output top --report r.html --json"
    assert cli.run(["ensemble", *write_models(), *flags.split(), "--engine", "duckdb"]) == 3
    stdout, stderr = capsys.readouterr()
    summary = json.loads(stdout)
    assert summary["gate"] == {"passed": False, "checks": FAILED_CHECKS}
    assert not {"output", "sample_lists"} & summary.keys()
    assert "new covers 1 of 4 users (25.00%), below --min-coverage 0.9." in stderr
    assert sorted(path.name for path in Path().iterdir()) == ["als.csv", "new.csv", "r.html"]
    page = Path("r.html").read_text()
    assert "failed; nothing was published" in page
    assert re.search(r"min-coverage.*new.*0\.9<.*0\.2500.*failed", page)
    assert "Withheld 8 rows" in page


def test_gate_error_has_the_summary_and_the_checks(tmp_path):
    with pytest.raises(recblend.GateError) as caught:
        recblend.ensemble(MODELS, k=2, min_coverage=0.9, min_full=0.5, report=tmp_path / "r.html")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.checks, error.summary["rows"]) == (FAILED_CHECKS, 8)
    assert "nothing was published" in (tmp_path / "r.html").read_text()


@embedded
@pytest.mark.parametrize(
    ("value", "thresholds", "recorded"),
    [
        ("0.2", {"als": 0.2, "new": 0.2}, 0.2),
        ("als=1", {"als": 1}, {"als": 1}),
        ("0.9,new=0.25", {"als": 0.9, "new": 0.25}, {"*": 0.9, "new": 0.25}),
    ],
)
def test_min_coverage_by_model(run_command, value, thresholds, recorded):
    gate = run_command("ensemble", *write_models(), "--output top --min-coverage", value)["gate"]
    assert {check["model"]: check["threshold"] for check in gate["checks"]} == thresholds
    assert json.loads(Path("top/_recblend.json").read_text())["options"]["min-coverage"] == recorded


@embedded
@pytest.mark.parametrize(
    ("value", "cause"),
    [("nwe=0.2", "Did you mean 'new'?"), ("95", "equal to 1"), ("0,95", "write NAME=VALUE")],
)
def test_invalid_min_coverage_is_refused(run_command, value, cause):
    arguments = "ensemble", *write_models(), "--output top --min-coverage", value
    assert cause in run_command(*arguments, code=2)


def test_the_report_shows_lists_with_titles_and_hits_as_text(run_command):
    titles = ["One", "<script>alert(1)</script>", 'a" onclick="x', None, "Five"]
    catalog = write_table("catalog.csv", pd.DataFrame({"item": range(1, 6), "Title": titles}))
    write_table("seen.csv", make_pairs([(0, 1)]))
    write_table("truth.csv", make_pairs([(0, 5)]))
    flags = "-k 2 --seen seen.csv --truth truth.csv --output top --report r.html --catalog"
    run_command("ensemble", *write_models(), flags, catalog)
    page = Path("r.html").read_text()
    table = page.partition("User <bdi>0</bdi>")[2].partition("</table>")[0]
    cells = [re.findall("<li.*?>(✓ )?<bdi>(.*?)</bdi>", cell) for cell in table.split("<td")[1:]]
    script, quote = ("", "&lt;script&gt;alert(1)&lt;/script&gt;"), ("", "a&#34; onclick=&#34;x")
    hit = "✓ ", "Five"
    assert re.findall("<th.*?<bdi>(.*?)<", table) == ["history", "als", "new", "blend", "truth"]
    assert cells == [
        [("", "One")],
        [script, quote, ("", "4"), hit],
        [hit],
        [hit, script],
        [("", "Five")],
    ]
    assert "<script" not in page
    assert 'onclick="' not in page
    assert "sample_lists" not in Path("top/_recblend.json").read_text()


def test_unusual_title_columns_do_not_stop_a_report(tmp_path):
    catalog = pd.DataFrame({"item": [1], "name": [["Hat", "Hut"]], "product_name": "x"})
    recblend.ensemble({"als": MODELS["als"]}, catalog=catalog, report=tmp_path / "r.html")
    assert "[Hat, Hut]" in (tmp_path / "r.html").read_text()
