"""The vectorized plan gives the rows, the summary and the errors of the SQL plan."""

import json
import random
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from helpers import SAMPLE_MODELS, embedded, on_spark

import recblend
from recblend import cli
from recblend.config.ensemble import EnsembleOptions
from recblend.config.methods import COMBINERS, METHODS
from recblend.config.metrics import ACCURACY
from recblend.fusion.vectorized_plan import find_unsupported_option

VECTORIZED_METHODS = [
    name
    for name in METHODS
    if not find_unsupported_option(EnsembleOptions.model_construct(method=name))
]
ID_TYPES = {
    "int32": (pa.int32(), lambda number: number),
    "int64": (pa.int64(), lambda number: number * 3),
    "negative": (pa.int16(), lambda number: number - 7),
    "wide": (pa.int64(), lambda number: (number - 20) * 2**57 + number),
    "uint64": (pa.uint64(), lambda number: 2**64 - 1 - number),
    "decimal": (pa.decimal128(25, 0), lambda number: Decimal(number * 10**20)),
    "float": (pa.float64(), float),
    "digits": (pa.string(), str),
    "text": (pa.string(), lambda number: [f"é{number}", str(number), f"-{number}"][number % 3]),
    "dictionary": (pa.dictionary(pa.int32(), pa.string()), lambda number: f"id {number}"),
}


@pytest.fixture
def small_batches(monkeypatch):
    """Make a few hundred rows pass every size at which the vectorized plan changes its path."""
    monkeypatch.setattr("recblend.kernels.partitions.CHUNK_ROWS", 70)
    monkeypatch.setattr("recblend.backends.vectorized.reading.SEGMENT_ROWS", 64)
    monkeypatch.setattr("recblend.backends.vectorized.ranges.PARTITION_ROWS", 100)
    monkeypatch.setattr("recblend.backends.duckdb.map_users.MIN_TASK_ROWS", 100)
    monkeypatch.setattr("recblend.backends.duckdb.map_users.ROWS_PER_BUCKET", 200)
    monkeypatch.setattr("recblend.backends.duckdb.map_users.MAX_BUFFERED_ROWS", 600)


class RandomTables:
    """Seeded tables with ties, repeats, ragged lists and one giant user, stored in several ways."""

    def __init__(self, seed, directory):
        self.rng, self.directory = random.Random(seed), directory
        names = list(ID_TYPES)
        self.id_types = {"user": names[seed % len(names)], "item": self.rng.choice(names)}
        self.is_sorted = self.rng.random() < 0.6

    def draw_pairs(self, max_length=14):
        lengths = [self.rng.choice([0, 1, 2, 5, 9, max_length]) for _ in range(40)]
        lengths[7] = 8 * max_length
        return pd.DataFrame(
            [(user, self.rng.randrange(30)) for user, n in enumerate(lengths) for _ in range(n)],
            columns=["user", "item"],
        )

    def draw_model(self, *, needs_scores, min_score=-3):
        rng, rows = self.rng, self.draw_pairs()
        rows = rows.drop_duplicates() if rng.random() < 0.5 else rows
        scores = [
            min_score + rng.choice([1, 2, 2, rng.random(), 10 * rng.random()]) for _ in rows.user
        ]
        rows = rows.assign(score=np.array(scores, rng.choice(["f4", "f8"])))
        rows = rows.sort_values(["user", "score", "item"], ascending=[True, False, True])
        if rng.random() < 0.3:
            rows["rank"] = [rng.randrange(1, 20) for _ in rows.user]
            rows = rows if needs_scores else rows.drop(columns="score")
        return self.store_table(rows)

    def store_table(self, rows):
        """Return the rows as a table in memory, or as a directory of files that split lists."""
        if not self.is_sorted and self.rng.random() < 0.7:
            rows = rows.sample(frac=1, random_state=0)
        columns = {name: pa.array(values) for name, values in rows.items()}
        for role in self.id_types.keys() & columns.keys():
            data_type, convert = ID_TYPES[self.id_types[role]]
            columns[role] = pa.array(map(convert, rows[role].tolist()), data_type)
        table = pa.table(columns)
        if self.rng.random() < 0.3:
            return table
        path = self.directory / f"table{self.rng.getrandbits(60)}"
        path.mkdir()
        for start in range(0, len(table), 170):
            pq.write_table(table[start : start + 170], path / f"{start:05}.parquet", 50)
        return path

    def draw_items(self, count):
        return pd.DataFrame({"item": self.rng.sample(range(33), count)})

    def draw_rules(self):
        rng = self.rng
        fallbacks = self.draw_items(9).assign(rank=range(9)), self.draw_pairs(4).assign(score=1.0)
        choices = {
            "seen": self.draw_pairs(4),
            "exclude": rng.choice([self.draw_items(5), self.draw_pairs(4)]),
            "catalog": rng.choice([self.draw_items(22), self.draw_pairs(40)]),
            "users": pd.DataFrame({"user": rng.choices(range(45), k=30)}),
            "fallback": rng.choice(fallbacks),
        }
        return {
            name: self.store_table(rows) for name, rows in choices.items() if rng.random() < 0.3
        }


def draw_blend(seed, method, directory):
    tables, spec = RandomTables(seed, directory), METHODS[method]
    rng, min_score = tables.rng, 0 if spec.refuses_negative_scores else -3
    models = {
        name: tables.draw_model(needs_scores=spec.needs_scores, min_score=min_score)
        for name in "abc"
    }
    options = tables.draw_rules() | {
        "method": method,
        "k": rng.randrange(1, 12),
        "depth": rng.choice([None, 3, 6]),
        "weights": rng.choice([{}, {"a": 0}, {"b": 2.5, "c": 0.1}, {"b": 0, "c": 300}]),
        "combine": rng.choice([None, list(COMBINERS)[seed % len(COMBINERS)]]),
        "explain": rng.random() < 0.4,
    }
    recipe = directory / "recipe.yaml"
    learned = {name: [round(rng.random(), 3) for _ in range(rng.choice([3, 9]))] for name in models}
    recipe.write_text(json.dumps({"learned": learned if spec.terms else {}}))
    return models, recipe, options


def run_plans(function, *arguments, engine="duckdb", **options):
    """Return the sorted rows and the summary of the SQL plan, and of the vectorized plan."""
    results = []
    for plan, plan_engine in (("sql", "duckdb"), ("vectorized", engine)):
        summaries = []
        rows = function(
            *arguments, plan=plan, engine=plan_engine, on_summary=summaries.append, **options
        )
        rows = rows.toPandas() if hasattr(rows, "toPandas") else rows
        rows = rows.to_pandas() if hasattr(rows, "to_pandas") else rows
        key = [rows.columns[0], "rank" if "rank" in rows else "model"]
        assert (summaries[0].pop("plan"), summaries[0].pop("engine")) == (plan, plan_engine)
        results.append((rows.sort_values(key, ignore_index=True), summaries[0]))
    return results


def assert_same_rows(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-10, atol=1e-9)


def assert_same_blend(seed, method, directory, engine="duckdb"):
    models, recipe, options = draw_blend(seed, method, directory)
    expected, actual = run_plans(recblend.ensemble, models, recipe, engine=engine, **options)
    assert_same_rows(actual[0], expected[0])
    assert actual[1] == expected[1]


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("method", VECTORIZED_METHODS)
@pytest.mark.parametrize(
    "round_index", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))]
)
def test_plans_give_the_same_blend(tmp_path, method, round_index):
    seed = round_index * len(VECTORIZED_METHODS) + VECTORIZED_METHODS.index(method)
    assert_same_blend(seed, method, tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(len(ID_TYPES)))
def test_plans_give_the_same_metrics(tmp_path, seed):
    tables = RandomTables(seed, tmp_path)
    models = {name: tables.draw_model(needs_scores=False) for name in "ab"}
    truth = tables.draw_pairs(4)
    if judgment := [None, "label", "score", "rating"][seed % 4]:
        truth[judgment] = [tables.rng.randrange(3) for _ in truth.user]
    options = {"k": [1, 5], "metrics": list(ACCURACY), "zero_rating": "disliked"}
    options |= {"seen": tables.store_table(tables.draw_pairs(1))} if seed % 3 else {}
    expected, actual = run_plans(
        recblend.evaluate_users, models, tables.store_table(truth), **options
    )
    assert_same_rows(actual[0], expected[0])
    assert actual[1]["users_without_list"] == expected[1]["users_without_list"]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", [0, 8])
def test_plans_give_the_same_overlap(tmp_path, seed):
    tables = RandomTables(seed, tmp_path)
    models = {name: tables.draw_model(needs_scores=False) for name in "abc"}
    truth, seen = (tables.store_table(tables.draw_pairs(length)) for length in (4, 1))
    expected, actual = (
        pd.json_normalize(recblend.overlap(models, truth, seen=seen, depth=5, plan=plan))
        for plan in ("sql", "vectorized")
    )
    assert actual.pop("plan")[0] != expected.pop("plan")[0]
    assert_same_rows(actual, expected)


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize(("seed", "method"), [(1, "borda"), (8, "zscore"), (15, "rrf")])
def test_spark_returns_the_vectorized_plan_lazily(tmp_path, seed, method):
    assert_same_blend(seed, method, tmp_path, "spark")


@on_spark
@pytest.mark.parametrize("storage", ["sorted", "text ids", "delta", "csv"])
def test_spark_reads_ranges_shuffles_and_scans(run_command, caplog, storage):
    paths = []
    for sample in SAMPLE_MODELS:
        rows, path = pd.read_csv(sample), Path(sample.stem)
        rows = rows.astype({"user": str, "item": str}) if storage == "text ids" else rows
        if storage == "delta":
            write_deltalake(path, rows.assign(item=rows["item"] + 1))
            write_deltalake(path, rows, mode="overwrite")
        else:
            rows.to_parquet(path, index=False, row_group_size=1000)
        paths.append(sample if storage == "csv" and not paths else path)
    expected = run_command("ensemble", *paths, "--plan sql --output expected", on="duckdb")
    with caplog.at_level("DEBUG", "recblend"):
        actual = run_command("ensemble", *paths, "--plan vectorized --output actual")
    assert f"and {int(storage == 'csv')} inputs by Spark's scan" in caplog.text
    assert actual["plan"] == "vectorized"
    assert actual["share_of_picks"] == expected["share_of_picks"]
    assert_same_rows(
        *(
            pd.read_parquet(p).sort_values(["user", "rank"], ignore_index=True)
            for p in ("actual", "expected")
        )
    )


@on_spark
def test_spark_reports_an_invalid_row_of_the_vectorized_plan(run_command):
    pd.DataFrame({"user": ["a", "b"], "item": 1, "score": [1, np.inf]}).to_parquet("a.parquet")
    message = run_command("ensemble a.parquet --plan vectorized --output top", code=2)
    assert "the score is infinite" in message
    assert not Path("top").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("score", float("nan")),
        ("score", None),
        ("score", -3.4028235e38),
        ("rank", float("inf")),
        ("user", None),
        ("user", "NULL"),
        ("user", "17.0"),
        ("user", "late text"),
        ("item", ""),
        ("item", "9.78E+12"),
        ("item", "4.0"),
    ],
)
def test_a_doubtful_row_has_the_same_outcome_in_both_plans(column, value):
    rows = [
        {"user": str(n // 10), "item": f"i{n % 10}", "score": n / 7, "rank": float(n % 10)}
        for n in range(2500)
    ]
    rows[-5][column] = value
    outcomes = []
    for plan in ("sql", "vectorized"):
        for max_bad_rows in (0, 0.01):
            try:
                top = recblend.ensemble(
                    {"a": pa.Table.from_pylist(rows)}, plan=plan, max_bad_rows=max_bad_rows
                )
                outcomes.append(top.sort_by([("user", "ascending"), ("rank", "ascending")]))
            except recblend.InputError as error:
                outcomes.append(str(error))
    assert outcomes[:2] == outcomes[2:]


@embedded
def test_valid_parquet_files_are_read_once(run_command, caplog):
    for sample in SAMPLE_MODELS:
        pd.read_csv(sample).to_parquet(f"{sample.stem}.parquet")
    with caplog.at_level("DEBUG", "recblend"):
        summary = run_command("ensemble als.parquet ease.parquet lightgcn.parquet --output top")
    assert (
        summary["plan"]
        == json.loads(Path("top/_recblend.json").read_text())["plan"]
        == "vectorized"
    )
    assert "als.parquet" not in caplog.text
    with caplog.at_level("DEBUG", "recblend"):
        run_command("ensemble als.parquet ease.parquet --plan sql --output other")
    assert "als.parquet" in caplog.text


@embedded
def test_verbose_shows_statements_with_named_steps(tmp_path, capsys, engine):
    arguments = [str(SAMPLE_MODELS[0]), "--plan", "sql", "--output", str(tmp_path / "top")]
    assert cli.run(["ensemble", *arguments, "--verbose"]) == 0
    assert re.search(r"\nadd_ranks_\d+ as ", capsys.readouterr().err)


@embedded
def test_auto_takes_sql_where_the_vectorized_plan_is_refused(run_command):
    arguments = "ensemble", *SAMPLE_MODELS, "--method copeland --output top"
    assert "does not cover --method copeland" in run_command(
        *arguments, "--plan vectorized", code=2
    )
    assert run_command(*arguments)["plan"] == "sql"


@on_spark
def test_spark_runs_the_sql_plan_by_default(run_command):
    assert run_command("ensemble", SAMPLE_MODELS[0], "--output top")["plan"] == "sql"
