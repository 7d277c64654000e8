"""The MIND data set's behaviors.tsv, whose cells list items with their labels."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded

BEHAVIORS = (
    "1\tU1\t11/11/2019 9:05:58 AM\tN7 N8\tN1-0 N2-1 N3-0\n"
    "2\tU2\t11/12/2019 6:11:30 PM\t\tN4-1 N5-0\n"
    "3\tU1\t11/14/2019 7:01:48 AM\tN7 N8\tN3-1 N6-0\n"
)
HEADER = "impression_id\tuser_id\ttime\thistory\timpressions\n"
POSITIVES = [("U1", "N2", 1), ("U1", "N3", 1), ("U2", "N4", 1)]


@pytest.mark.parametrize(
    ("engine", "header", "flags"),
    [
        ("duckdb", "", ""),
        ("duckdb", "", "--columns _,user,time,_,items"),
        ("duckdb", HEADER, ""),
        ("spark", "", ""),
    ],
    indirect=["engine"],
)
def test_cells_give_items_and_labels(run_command, header, flags):
    Path("behaviors.tsv").write_text(header + BEHAVIORS)
    run_command("negatives behaviors.tsv --output out --per user -n 9", flags)
    rows = pd.read_parquet("out")
    assert collect_rows(rows[rows.label == 1]) == POSITIVES
    assert [item for user, item, label in collect_rows(rows) if (user, label) == ("U1", 0)] == [
        *("N1", "N4", "N5", "N6")
    ]


@embedded
def test_an_entry_without_a_label_is_rejected(run_command):
    Path("behaviors.tsv").write_text(BEHAVIORS.replace("N6-0", "N6"))
    assert "the label is" in run_command("negatives behaviors.tsv --output out", code=2)
