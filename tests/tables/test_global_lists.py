"""A model without a user column gives the rows of the caller's own cross join."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded, generate_models, make_frames, make_pairs, write_table

import recblend
from recblend.config import limits

MODELS = make_frames(generate_models(3, users=120, models=2))
POPULAR = pd.DataFrame({"item": [3, 20, 7, 1, 21], "score": [9.0, 8.0, 8.0, 2.0, 5.0]})
USERS = set(pd.concat(MODELS.values()).user)
TRUTH = make_pairs([(user, item) for user in range(125) for item in (20, user % 12)])
SEEN = make_pairs([(user, 21) for user in range(0, 120, 2)])


def cross_join(users):
    return pd.DataFrame({"user": sorted(users)}).merge(POPULAR, how="cross")


@pytest.mark.parametrize("plan", ["sql", "vectorized"])
def test_a_blend_covers_the_users_of_the_other_models(lib, plan):
    options = {"method": "zscore", "seen": SEEN, "truth": TRUTH}
    top = lib.ensemble({"popular": POPULAR} | MODELS, plan=plan, **options)
    expected = recblend.ensemble({"popular": cross_join(USERS)} | MODELS, **options)
    assert collect_rows(top.round(9)) == collect_rows(expected.round(9))


@pytest.mark.parametrize(
    "text",
    [
        "item,score\n3,9\n20,8\n21,5\n",
        ",sku,rank\n0,21,3\n1,3,1\n2,20,2\n",
        "item_id;score\n21;0,5\n3;0,9\n20;0,8\n",
        "article_id\n3\n20\n21\n",
    ],
)
@embedded
def test_the_command_reads_a_file_and_serves_the_given_users(run_command, text):
    Path("popular.csv").write_text(text)
    Path("users.csv").write_text("customer_id\nann\nbo\n")
    run_command("ensemble popular.csv --users users.csv --layout list --output top.csv")
    assert Path("top.csv").read_text().splitlines()[1:] == ["ann,3 20 21", "bo,3 20 21"]
    assert Path("top.csv").read_text().startswith("customer_id,")


def test_evaluate_covers_the_truths_users(run_command):
    files = (
        write_table("popular.parquet", POPULAR),
        write_table("joined.csv", cross_join(range(125))),
    )
    metrics = run_command("evaluate", *files, "-k 3 --truth", write_table("truth.csv", TRUTH))[
        "metrics"
    ]
    assert metrics["popular"] == pytest.approx(metrics["joined"])


@pytest.mark.slow
def test_tune_candidates_and_overlap():
    actual, expected = (MODELS | {"popular": table} for table in (POPULAR, cross_join(range(125))))
    blends = [recblend.tune(tables, TRUTH, method="rrf") for tables in (actual, expected)]
    assert blends[0].options == blends[1].options
    rows = [recblend.candidates(tables, TRUTH).fillna(-1).round(9) for tables in (actual, expected)]
    assert collect_rows(rows[0]) == collect_rows(rows[1])
    overlaps = [recblend.overlap(tables, TRUTH)["overlap"]["m0"] for tables in (actual, expected)]
    assert overlaps[0] == pytest.approx(overlaps[1])


@pytest.mark.parametrize(
    "table",
    [
        POPULAR.assign(shopper=range(5)),
        POPULAR[["item"]].assign(shopper="ann"),
        MODELS["m1"].set_index("user").rename_axis(None),
    ],
    ids=["scored", "pairs", "unnamed-index"],
)
def test_a_user_column_with_an_unusual_name_is_an_error(table):
    with pytest.raises(recblend.InputError, match=r"b has no user column.*b\.user=_"):
        recblend.ensemble({"a": MODELS["m0"], "b": table})


def test_other_columns_are_ignored_in_a_declared_global_list():
    tables = MODELS | {"popular": POPULAR.assign(title="x")}
    top = recblend.ensemble(tables, columns="popular.user=_")
    assert collect_rows(top) == collect_rows(recblend.ensemble(MODELS | {"popular": POPULAR}))


def test_an_invalid_row_is_counted_once():
    tables, summary = MODELS | {"popular": POPULAR.assign(score=[1, 2, 3, 4, None])}, {}
    with pytest.raises(recblend.InputError, match="1 of 5 rows"):
        recblend.ensemble(tables, max_bad_rows=0.1)
    recblend.ensemble(tables, max_bad_rows=0.2, on_summary=summary.update)
    assert summary["bad_rows"] == {"popular": 1}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"popular": POPULAR}, "Give those users"),
        (MODELS | {"popular": POPULAR[:0]}, "popular is empty"),
        (MODELS | {"popular": POPULAR.assign(item=POPULAR.item + 100)}, "shares no items"),
        (
            MODELS
            | {"popular": pd.DataFrame({"item": range(limits.GLOBAL_LIST_LENGTH + 1), "score": 1})},
            "Keep its best",
        ),
    ],
)
def test_invalid_global_lists(tables, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.ensemble(tables)


def test_a_global_list_does_not_hide_models_with_disjoint_users():
    other = MODELS["m1"].assign(user=MODELS["m1"].user + 1000)
    with pytest.raises(recblend.InputError, match="shares no users"):
        recblend.ensemble({"a": MODELS["m0"], "b": other, "popular": POPULAR})
