"""Whatever is written as CSV cannot run in a spreadsheet, and reads back the same."""

import csv

import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_scores, write_table
from hypothesis import given, settings
from hypothesis import strategies as st

FORMULAS = ['=HYPERLINK("x")', "+A1(", "-2|cmd", "@x!y", " =1"]
PLAIN_IDS = ["-Xy7", "+4479", "@name", "[REC]", "it's"]
SPECIAL_IDS = [
    "12",
    "012",
    "'=x",
    "''",
    "a,b",
    'a"b',
    '"',
    "a\\",
    '\\"',
    "a\nb",
    "a\r\nb",
    "\t",
    "#1",
]
FRAGMENTS = [*"ab1=+-@(|!'\"[],;\\#é김\t\r\n", "::", "user", "NA"]


def write_and_read(run_command, lists, layout, name="top.csv"):
    """Return each user's items after a round trip through CSV, or None if writing is refused."""
    rows = [
        (user, item, -index) for user, items in lists.items() for index, item in enumerate(items)
    ]
    # Repeated, because a user's only row could hold a list.
    write_table("a.parquet", make_scores(rows * 2))
    try:
        run_command(f"ensemble a.parquet -k 99 --overwrite --layout {layout} --output {name}")
    except AssertionError as error:
        if "would read back from CSV as other ids" not in str(error):
            raise
        return None
    run_command(f"ensemble {name} -k 99 --overwrite --layout list --output back")
    return {
        str(user): list(map(str, items)) for user, items in collect_rows(pd.read_parquet("back"))
    }


def test_formulas_are_marked_and_counted(run_command):
    items = FORMULAS + PLAIN_IDS
    write_table("a.parquet", make_scores([(1, item, -index) for index, item in enumerate(items)]))
    assert run_command("ensemble a.parquet --output top.csv")["formula_cells"] == len(FORMULAS)
    with open("top.csv", newline="") as file:
        cells = [row["item"] for row in csv.DictReader(file)]
    assert cells == [f"'{item}" for item in FORMULAS] + PLAIN_IDS


def test_awkward_ids_read_back(run_command):
    items = [*FORMULAS, *PLAIN_IDS, *SPECIAL_IDS, " 12", "12 ", "[a b]"]
    lists = {item: [item, "z"] for item in items}
    assert write_and_read(run_command, lists, "long") == lists
    lists = {item: [item] if " " not in item else ["[REC]", "[x]"] for item in items}
    assert write_and_read(run_command, lists, "list", "top.tsv") == lists


@embedded
@pytest.mark.parametrize("layout", ["long", "list"])
@pytest.mark.parametrize("lists", [{"1": ["[a b]"]}, {"1": ["Star", "Wars"], "2": ["Alien"]}])
def test_nothing_passes_for_another_shape(run_command, layout, lists):
    if layout == "list" and lists["1"] == ["[a b]"]:
        write_table("a.parquet", make_scores([(1, "a b", 1)]))
        assert "--layout long" in run_command(
            "ensemble a.parquet --layout list --output a.csv", code=2
        )
    else:
        assert write_and_read(run_command, lists, layout) == lists


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("layout", ["long", "list"])
def test_any_text_reads_back(run_command, layout):
    def build_text_strategy(fragments):
        joined = st.lists(st.sampled_from(fragments), min_size=1, max_size=4).map("".join)
        return joined.filter(lambda text: text != "NA")  # among numbers, that is a missing id

    users = build_text_strategy([*FRAGMENTS, " "])
    items = users if layout == "long" else build_text_strategy(FRAGMENTS)
    tables = st.dictionaries(users, st.lists(items, min_size=1, unique=True), min_size=1)

    @settings(max_examples=40)
    @given(tables, st.sampled_from(["top.csv", "top.tsv"]))
    def check_round_trip(lists, name):
        actual = write_and_read(run_command, lists, layout, name)
        assert actual == lists or (actual is None and layout == "list")

    check_round_trip()


@embedded
@pytest.mark.parametrize("layout", ["pointwise", "triplet", "list"])
def test_negatives_read_back(run_command, layout):
    write_table("log.parquet", make_scores([(" 1", "=a", 1), ("1", "[b],c", 1)]))
    run_command(f"negatives log.parquet -n 1 --layout {layout} --output rows.csv")
    column = {"pointwise": "item", "triplet": "negative", "list": "negatives"}[layout]
    role = "items" if layout == "list" else "item"
    run_command(f"split rows.csv --valid 0 --test 0 --columns {role}={column} --output parts")
    back = collect_rows(
        pd.read_parquet("parts/train")[["user", "item" if role == "items" else column]]
    )
    assert {(" 1", "[b],c"), ("1", "=a")} <= set(back)
