"""A list in a text cell is parsed whole or rejected: no fragment of a cell becomes an id."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded, write_table

import recblend

ENTRY_FORMATS = [
    "({id!r}, {score})",
    "[{id!r}, {score}]",
    "Row(itemId={id!r}, rating={score})",
    "{{'item': {id!r}, 'score': {score}}}",
    "(np.int64({id!r}), np.float32({score}))",
    "{id!r}:{score}",
    "{id!r}: {score}",
    "np.int64({id!r})",
    "{id!r}",
]
TEXT_IDS = ["a b", "x,y", "it's", "(1)", "[z]", "é김", "7:4.5", "f(x)", "{", "..."]
INVALID_CELLS = [
    "[21, 34]\nCategories (90, int64): [1, 2, ..., 89, 90]",
    "[21, 34] and more",
    "[21 34] 5",
    "[1, 2, ..., 9]",
    "[1 2 ... 9]",
    "[21, 34, 5",
    "[21 34 5",
    "[1,,2]",
    "[Star Wars, Alien]",
    "[[1, 2], [3, 4]]",
    "[(4.5, 71), (4.0, 12)]",
    "[(71, 4.5, 1)]",
    "(71, 4.5)",
    "[Row(rating=4, itemId=71)]",
    "([71, 12], [4.5, 4.0])",
    "array([1, 2], dtype=int32)",
    '["Am\\u00e9lie"]',
]


def blend_cells(lib, cells, **options):
    table = pd.DataFrame({"user": range(len(cells)), "items": cells})
    return dict(collect_rows(lib.ensemble({"a": table}, layout="list", k=10_000, **options)))


def generate_cell(rng, entry_formats):
    """Return a well-formed cell and its ids."""
    ids = rng.sample([*range(100, 120), *TEXT_IDS], rng.randint(3, 6))
    entry_format = rng.choice(entry_formats)
    entries = (entry_format.format(id=id_, score=8.5 - index) for index, id_ in enumerate(ids))
    opening, closing = rng.choice(["[]", "[]", "{}"])
    separator = rng.choice([", ", ",", ",\n "] + ([" ", "\n "] if opening == "[" else []))
    return opening + separator.join(entries) + closing, list(map(str, ids))


@pytest.mark.parametrize("entry_formats", [ENTRY_FORMATS[:7], ENTRY_FORMATS[7:]])
def test_no_cell_yields_a_fragment(lib, entry_formats):
    """A third of the cells is intact, a third is truncated, and a third has a trailer."""
    rng = random.Random(0)
    cells, expected = ["[]"] * 300, {}
    for user in range(len(cells)):
        cell, ids = generate_cell(rng, entry_formats)
        if user % 3 == 0:
            cells[user], expected[user] = cell, ids
        elif user % 3 == 1:
            cells[user] = cell[: rng.randrange(len(cell) * 2 // 3, len(cell) - 1)]
        else:
            cells[user] = cell + rng.choice(["\nLength: 3", " [1, 2]", ", dtype=object"])
    assert blend_cells(lib, cells, max_bad_rows=1) == expected


def test_invalid_cells_are_bad_rows_and_long_lists_parse(lib):
    long_list = [str(item) for item in range(5000)]
    cells = [json.dumps(long_list), "[ 7  3\n  9]", "(7,)", "{7}", "[m:1, m:2]", "[]"]
    expected = {0: long_list, 1: ["7", "3", "9"], 2: ["7"], 3: ["7"], 4: ["m:1", "m:2"]}
    assert blend_cells(lib, cells + INVALID_CELLS, max_bad_rows=1) == expected


@embedded
@pytest.mark.parametrize("cell", [INVALID_CELLS[0], "Star Wars,Alien"])
def test_the_error_shows_the_invalid_cell(run_command, cell):
    write_table("a.csv", pd.DataFrame({"user": [1], "items": [cell]}))
    assert cell.splitlines()[0] in run_command("ensemble a.csv --output top", code=2)


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ('user,recs\n3,"[Row(itemId=71, rating=4.5), Row(itemId=12, rating=4.0)]"', ""),
        ('user,recs\n3,"[(12, 4.0), (71, 4.5)]"', ""),
        ('user,item\n3,"{71: 4.5, 12: 4}"', ""),
        ("user,recs\n3,71:4.5 12:4.0", ""),
        ("user\titems\n3\t[71:4.5,12:4.0]", ""),
        ("user;recs;scores\n3;12,71;4.0,4.5", ""),
        ("user,recs,scores\n3,12|71,4.0|4.5", ""),
        ('user,recs,scores\n3,"[np.int64(12), np.int64(71)]","[np.float32(4.0), 4.5]"', ""),
    ],
)
def test_scores_in_and_beside_lists(run_command, text, flags):
    Path("a.csv").write_text(text)
    run_command("ensemble a.csv --method score --output top", flags)
    assert collect_rows(pd.read_parquet("top")) == [(3, 12, 2, 4.0, 1), (3, 71, 1, 4.5, 1)]


@embedded
@pytest.mark.parametrize("column", ["Recommendations", "item", "knn"])
def test_comma_separated_lists(run_command, column):
    Path("a.csv").write_text(f"SessionId;{column}\n1;3101,4220,5185\n2;4220,3101\n3;7")
    run_command("ensemble a.csv --layout list --output top")
    assert collect_rows(pd.read_parquet("top")) == [
        (1, [3101, 4220, 5185]),
        (2, [4220, 3101]),
        (3, [7]),
    ]


@embedded
def test_distances_in_pairs_do_not_reverse_a_list(lib):
    cells = ["[(7, 0.1), (3, 0.2), (9, np.float32(0.5))]"]
    with pytest.raises(recblend.InputError, match=r"lower_is_better=.*a"):
        blend_cells(lib, cells)
    assert blend_cells(lib, cells, lower_is_better="a") == {0: ["7", "3", "9"]}


@embedded
def test_the_separator_of_a_column(lib):
    assert blend_cells(lib, ["7"] * 2500 + ["8,9"])[2500] == ["8", "9"]
    assert blend_cells(lib, ["1,2 3,4", "5,6"]) == {0: ["1,2", "3,4"], 1: ["5,6"]}
    assert blend_cells(lib, ["a b", "b c", "a,b c"])[2] == ["a,b", "c"]


def test_list_order_is_the_time_of_a_log_without_times(lib, tmp_path):
    (tmp_path / "log.txt").write_text("1 22 47 5 63\n2 9 31 18\n3 40 2 77 14 8\n")
    parts = lib.split(tmp_path / "log.txt", columns="user,items", by="last", valid=1, test=1)
    assert collect_rows(parts.test) == [(1, 63), (2, 18), (3, 8)]
    assert collect_rows(parts.valid) == [(1, 5), (2, 31), (3, 14)]


@pytest.mark.parametrize(
    ("users", "by", "message"), [([1, 2], "time", "by=.last"), ([1, 1], "last", "several lists")]
)
def test_list_order_does_not_compare_two_lists(users, by, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.split(pd.DataFrame({"user": users, "items": [[1, 2], [3, 4]]}), by=by)
