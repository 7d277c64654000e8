"""The manual's examples, each page in order, and the shipped recipes."""

import glob
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, embedded, run_process

PAGES = [
    "tutorial",
    "commands",
    "blending",
    "evaluating",
    "tuning",
    "candidates",
    "retrieval",
    "negatives",
    "splitting",
]
#: A block to run, optionally followed by some of the lines that it prints.
EXAMPLE = re.compile(r"```(sh|python)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.fixture
def checkout(run_command):
    for directory in ("conf", "examples"):
        Path(directory).symlink_to(ROOT / directory)


def run_script(run_command, script):
    for line in script.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line)
        arguments = [
            match for argument in arguments for match in sorted(glob.glob(argument)) or [argument]
        ]
        yield (
            run_command(*arguments, text=True)
            if program == "recblend"
            else run_process(program, *arguments).stdout
        )


@embedded
@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_print_what_the_page_shows(run_command, checkout, capsys, page):
    examples = EXAMPLE.findall((ROOT / page).read_text())
    assert examples
    for language, code, expected in examples:
        if language == "python":
            exec(code, {})
        output = (
            "".join(run_script(run_command, code)) if language == "sh" else capsys.readouterr().out
        )
        assert [line for line in expected.splitlines() if line not in output] == [], output


@embedded
def test_the_readme_shows_its_real_rows(run_command, checkout):
    run_command("ensemble examples/als.csv examples/ease.csv -k 3 --output out/top.csv")
    columns = (ROOT / "README.md").read_text().split("```")[1].replace("→", "").splitlines()[1:]
    for name, *lines in zip(*map(str.split, columns), strict=True):
        assert Path(name).read_text().splitlines()[: len(lines)] == lines


@embedded
@pytest.mark.parametrize("name", ["ensemble", "hard-voting", "rank-weights", "soft-voting"])
def test_shipped_blends_beat_their_best_input(run_command, checkout, name):
    summary = run_command(f"ensemble --config conf/{name}.yaml")
    blend, *inputs = (means["recall@10"] for means in summary["metrics"].values())
    assert summary["rows"] == 3000
    assert blend > max(inputs)


@embedded
@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("evaluate", "users", 300),
        ("overlap", "depth", 10),
        ("candidates", "truth_pairs", 1783),
        ("retrieve", "rows", 300 * 20),
        ("negatives", "negatives", 4 * 4217),
        pytest.param("tune", "verdict", "gain", marks=pytest.mark.slow),
    ],
)
def test_other_shipped_recipes(run_command, checkout, name, key, expected):
    assert run_command(f"{name} --config conf/{name}.yaml")[key] == expected


@embedded
def test_the_shipped_split_loses_no_row(run_command, checkout):
    run_command("split --config conf/split.yaml")
    parts = [pd.read_parquet(f"out/split/{part}") for part in ("train", "valid", "test")]
    assert sum(map(len, parts)) == 4217


def test_links_resolve():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor.replace("-", " ") in headings, f"{page.name}: {path}#{anchor}"
