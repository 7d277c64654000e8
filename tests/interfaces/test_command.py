"""`recblend ensemble` from flags to files, in the suite's session."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import reference
from deltalake import DeltaTable, write_deltalake
from helpers import (
    SAMPLE_MODELS,
    collect_rows,
    embedded,
    generate_models,
    make_pairs,
    make_scores,
    on_spark,
    read_delta,
    run_process,
    snapshot_files,
    write_table,
)

from recblend.config import recipe

MODELS = generate_models(5)
TABLE = make_scores([(1, 1, 2.0), (1, 2, 1.0), (2, 1, 1.0)])


def test_mixed_formats_and_delta_time_travel(run_command):
    write_table("m0.csv", make_scores(MODELS["m0"]))
    write_table("m1.parquet", make_scores(MODELS["m1"]))
    write_deltalake("m2", make_scores(MODELS["m2"]))
    DeltaTable("m2").delete("item < 4")
    run_command("ensemble m0.csv m1.parquet m2@v0 --output top --format delta")
    summary = run_command("ensemble m0.csv m1.parquet m2 --output top --overwrite")
    reference.assert_same_lists(collect_rows(read_delta("top", 0)), reference.blend_models(MODELS))
    latest_models = MODELS | {"m2": [row for row in MODELS["m2"] if row[1] >= 4]}
    expected = pd.DataFrame(
        reference.blend_models(latest_models), columns=["user", "item", "rank", "score", "votes"]
    )
    reference.assert_same_lists(
        collect_rows(read_delta("top")), reference.blend_models(latest_models)
    )
    users = set(expected.user)
    assert (summary["users"], summary["rows"]) == (len(users), len(expected))
    assert summary["short_lists"] == (expected.groupby("user").size() < 10).sum()
    assert summary["missing_users"] == {
        key: len(users - {row[0] for row in rows}) for key, rows in latest_models.items()
    }
    assert summary["picks_by_votes"] == {
        str(key): (expected.votes == key).sum() for key in (3, 2, 1)
    }
    history = DeltaTable("top").history()
    assert [json.loads(row["userMetadata"])["inputs"][2]["version"] for row in history] == [1, 0]
    write_table("m0.csv", make_scores([*MODELS["m0"], (1, 1, float("inf"))]))
    assert "infinite" in run_command("ensemble m0.csv --output top --overwrite", code=2)
    assert len(read_delta("top")) == len(expected)
    assert "has versions to 1, not 5" in run_command("ensemble m2@v5 --output x", code=2)


def test_deleted_rows_are_no_proof_that_ids_match(run_command, spark):
    write_table("a.csv", make_scores([(1, 1, 1.0)]))
    rows = spark.createDataFrame(make_scores([(1, 1, 1.0), (2, 1, 1.0)])).coalesce(1)
    path = Path("b").resolve()
    rows.write.format("delta").option("delta.enableDeletionVectors", "true").save(str(path))
    spark.sql(f"delete from delta.`{path}` where user = 1")
    assert "a shares no users with b" in run_command("ensemble a.csv b --output top", code=2)


@on_spark
def test_file_order_ranks_even_when_spark_splits_the_file(run_command, spark):
    items = [(item * 7919) % 1000 for item in range(1000)]
    write_table("a.csv", make_pairs([(user, item) for item in items for user in (1, 2)]))
    spark.conf.set("spark.sql.files.maxPartitionBytes", "1500")
    run_command("ensemble a.csv -k 1000 --layout pairs --output top.csv")
    spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert pd.read_csv("top.csv").to_dict("list") == {
        "user": [1] * 1000 + [2] * 1000,
        "item": items * 2,
    }


def test_kaggle_lists_come_back_under_their_header(run_command):
    Path("a.csv").write_text("customer_id,prediction\nc1,0108 0109\nc2,\n")
    Path("b.csv").write_text("customer_id,prediction\nc1,0109 0110\n")
    Path("all.csv").write_text("customer_id,prediction\nc1,x\nc2,x\nc3,x\n")
    Path("pop.csv").write_text("article_id\n0999\n0108\n")
    flags = "ensemble a.csv b.csv -k 3 --layout list --users all.csv --output top.csv"
    assert run_command(flags)["users_without_list"] == 2
    run_command(flags, "--fallback pop.csv --overwrite")
    expected = "customer_id,prediction\nc1,0109 0108 0110\nc2,0999 0108\nc3,0999 0108\n"
    assert Path("top.csv").read_text() == expected


@pytest.mark.parametrize("output_format", ["parquet", "delta"])
def test_one_partition_in_and_one_out(run_command, output_format):
    for day, shift in (("01", 0.0), ("02", -5.0)):
        write_table(f"a/dt={day}/part-0.parquet", TABLE.assign(score=[2 + shift, 1, 1]))
    flags = f"--output top --format {output_format} -k 1"
    assert "several partitions" in run_command("ensemble a", flags, code=2)
    run_command("ensemble a/dt=01 --partition dt=x'y", flags)
    run_command("ensemble a/dt=01 --partition dt=b", flags)
    assert "exists" in run_command("ensemble a/dt=02 --partition dt=b", flags, code=2)
    run_command("ensemble a --input-partition dt=02 --partition dt=b --overwrite", flags)
    assert "Name the one partition" in run_command("ensemble a/dt=01 --overwrite", flags, code=2)
    top = (read_delta if output_format == "delta" else pd.read_parquet)("top").query("user == 1")
    assert collect_rows(top[["dt", "item"]]) == [("b", 2), ("x'y", 1)]


@embedded
def test_the_gate_rejects_a_blend_below_its_thresholds(run_command):
    write_table("good.csv", TABLE)
    write_table("bad.csv", make_scores([(1, 2, 1.0)]))
    write_table("truth.csv", make_pairs([(1, 1), (2, 1)]))
    flags = "ensemble good.csv bad.csv -k 1 --truth truth.csv --output top.csv --overwrite"
    assert "cannot be told from the best input, good (0.50000 against 1" in run_command(
        flags, text=True
    )
    Path("top.csv").write_text("before")
    message = run_command(flags, "--min-coverage 0.9 --min-ratio 0.9", code=3)
    assert "bad covers 1 of 2 users" in message
    assert "0.500 of good's" in message
    assert "have 2 items" in run_command("ensemble good.csv -k 2 --min-full 0.6 --output x", code=3)
    assert Path("top.csv").read_text() == "before"
    assert not Path("x").exists()


@embedded
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("nowhere --output top", "there is nothing at"),
        ("empty.csv --output top", "empty"),
        ("text.csv --output top", "text: the score is not a number (high), user 1, item 2"),
        ("text.csv --output top --max-bad-rows 0.1", "1 of 2 rows are bad"),
        ("in/a.csv a=text.csv --output top", "Two inputs are named 'a'"),
        ("in/a.csv --output in/a.csv", "is the input"),
        ("in/a.csv --output in", "holds the input"),
        ("text.csv --output in", "'a.csv', which is no part of a table"),
        ("in/a.csv other.csv --output top", "Ids in a: 1, 2. Ids in other: 7"),
        ("in/a.csv --output top --layout pairs", "only a .csv"),
        ("in/a.csv --output top --columns score=scor", "Did you mean 'score'"),
        ("in/a.csv --output top --config bad.yaml", "Unknown option 'dept'"),
        ("in/a.csv --output top --nonsense", "No such option"),
    ],
)
def test_errors_leave_the_output_unchanged(run_command, flags, cause):
    write_table("in/a.csv", TABLE)
    write_table("empty.csv", TABLE[:0])
    write_table("text.csv", make_scores([(1, 1, 1.0), (1, 2, "high")]))
    write_table("other.csv", make_scores([(7, 1, 1.0)]))
    Path("bad.yaml").write_text("dept: 3")
    write_table("top/part-0.parquet", TABLE)
    before = snapshot_files()
    message = run_command("ensemble --overwrite", flags, code=2)
    assert cause in message
    assert len(message.splitlines()) <= 3
    assert before == snapshot_files()


@embedded
def test_unwritable_directory(run_command):
    write_table("top/part-0.parquet", TABLE)
    Path(".top.recblend").touch()  # permissions would not stop a test that runs as root
    message = run_command(
        "ensemble", write_table("a.csv", TABLE), "--output top --overwrite", code=2
    )
    assert "Not a directory" in message
    assert collect_rows(pd.read_parquet("top")) == collect_rows(TABLE)


def test_bad_rows_are_counted(run_command):
    write_table("a.csv", make_scores([(1, 1, 1.0), (1, 2, "high"), (None, 2, 1.0), (2, 2, 1.0)]))
    summary = run_command("ensemble a.csv --output top --max-bad-rows 0.5")
    assert (summary["bad_rows"], summary["rows"]) == ({"a": 2}, 2)


@embedded
def test_flags_override_the_recipe_and_inputs_keep_their_stored_options(run_command):
    write_table("new/b.csv", TABLE.rename(columns={"score": "distance"}))
    write_table("new/a.csv", TABLE)
    Path("r.yaml").write_text(
        "inputs:\n- {name: b, path: gone, columns: {score: distance}, lower-is-better: true}\n"
        "- old/a.csv\nk: 2\nmethod: vote\noutput: top.csv\n"
    )
    run_command("ensemble --config r.yaml new/a.csv new/b.csv -k 1")
    assert pd.read_csv("top.csv").item.tolist() == [2, 1]


@embedded
def test_accents_in_file_names_match_typed_ones(run_command):
    summary = run_command(
        "ensemble", write_table("cafe\u0301.csv", TABLE), "--weights caf\u00e9=2 --output top"
    )
    assert list(summary["missing_users"]) == ["caf\u00e9"]


def test_default_names():
    paths = [
        "x/als.parquet",
        "recs/ease/dt=2027-01-01",
        "a/out/submission.csv",
        "b/out/submission.csv",
    ]
    assert recipe.derive_model_names(paths) == ["als", "ease", "a", "b"]


@embedded
@pytest.mark.parametrize(
    ("text", "cause"),
    [("k: 1\nK: 2", "twice"), ("k: " + "[" * 50 + "]" * 50, "nests"), ("#" * 4_000_001, "limit")],
    ids=["twice", "deep", "large"],
)
def test_bad_recipes(run_command, text, cause):
    Path("r.yaml").write_text(text)
    assert cause in run_command("ensemble --config r.yaml", code=2)


@pytest.mark.slow
def test_help_and_option_errors_import_no_engine():
    code = "from recblend import cli; import sys; cli.run(sys.argv[1:])\n"
    code += "assert not {'pyspark', 'duckdb', 'pyarrow'} & set(sys.modules)"
    assert "--weights" in run_process(sys.executable, "-c", code, "ensemble", "--help").stdout
    assert (
        "k: should be"
        in run_process(sys.executable, "-c", code, "ensemble", "a", "-k0", "--output=b").stderr
    )


@embedded
def test_the_list_layout_counts_rows_and_items(run_command):
    arguments = "ensemble", *SAMPLE_MODELS, "--layout list --output top --overwrite"
    summary = run_command(*arguments)
    assert (summary["rows"], summary["items"]) == (len(pd.read_parquet("top")), 3000)
    assert "Wrote 300 rows with 3,000 items for 300 users" in run_command(*arguments, text=True)


@embedded
def test_control_characters_reach_the_terminal_escaped(run_command):
    label, escaped = "a\x1b[2J\x9b\r\u202eb", r"a\x1b[2J\x9b\r\u202eb"
    rows = pd.DataFrame({"user": label, "item": 1, "score": 1.0, "model": [label, "b\nc"]})
    write_table("models.parquet", rows)
    write_table("truth.parquet", rows[["user", "item"]])
    write_table("segments.parquet", rows[["user"]].assign(segment=label))
    write_table("invalid.parquet", rows.assign(score=float("nan")))
    outputs = [
        run_command("ensemble models.parquet --output top", text=True),
        run_command(
            "evaluate models.parquet --truth truth.parquet --segments segments.parquet", text=True
        ),
        run_command("ensemble invalid.parquet --output other", code=2),
    ]
    for output in outputs:
        assert escaped in output
        assert output.replace("\n", "").isprintable()
    assert r"b\nc" in outputs[0]
