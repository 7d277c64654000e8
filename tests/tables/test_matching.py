"""The check that tables speak of the same users and items."""

import pytest
from helpers import embedded, make_scores

import recblend

MANY = [(f"u{n}", str(n), 1.0) for n in range(100, 1500)]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([("u1", "108", 1.0), ("u1", "109", 1.0), ("u1", "5", 1.0)], "leading zeros: 0108"),
        ([("u2", "5", 1.0)], "a shares no users with b. Ids in a: u1. Ids in b: u2"),
        ([("u1", "6", 1.0)], "shares no items"),
        ([("u1", "cafe\u0301", 1.0)], "accents as separate characters"),
    ],
)
@embedded
def test_mismatched_ids(lib, other, cause):
    models = {
        "a": make_scores([("u1", i, 1.0) for i in ("0108", "0109", "5")]),
        "b": make_scores(other),
    }
    with pytest.raises(recblend.InputError, match=cause):
        lib.ensemble(models)
    assert len(lib.ensemble(models, allow_disjoint=True)) > 3


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([*MANY, ("u100", "0108", 1.0), ("u100", "0109", 1.0)], "b has item ids .* leading zeros"),
        ([(f"v{user}", item, 1.0) for user, item, _ in MANY], "a shares no users with b"),
    ],
)
def test_many_shared_ids_hide_no_mismatch(lib, other, cause):
    other = [row for row in other if row[1] not in ("108", "109")]
    with pytest.raises(recblend.InputError, match=cause):
        lib.ensemble({"a": make_scores(MANY), "b": make_scores(other)})


def test_one_shared_id_beyond_the_first_rows_is_enough(lib):
    a, b = (make_scores([(1, first + n, 1.0) for n in range(3000)]) for first in (0, 2999))
    assert len(lib.ensemble({"a": a, "b": b})) == 10


@pytest.mark.parametrize("rows", [1, 0])
@embedded
def test_empty_input(lib, rows):
    table = make_scores([(1, 1, 1.0)])
    with pytest.raises(recblend.InputError, match=f"{'b' if rows else 'a'} is empty"):
        lib.ensemble({"a": table[:rows], "b": table[:0]})
