"""What the library takes and returns, and which engine a call gets."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    SAMPLE,
    SAMPLE_MODELS,
    collect_rows,
    embedded,
    generate_models,
    make_frames,
    make_scores,
    on_spark,
    write_table,
)

import recblend
from recblend.backends import selection
from recblend.backends.request import BackendRequest

MODELS = make_frames(generate_models(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("convert", "frame_type"),
    [
        (lambda table: table, pd.DataFrame),
        (pl.from_pandas, pl.DataFrame),
        (lambda table: pl.from_pandas(table).lazy(), pl.DataFrame),
        (pa.Table.from_pandas, pa.Table),
        (lambda table: write_table(f"{len(table)}.parquet", table), pd.DataFrame),
    ],
)
def test_a_result_has_the_frame_type_of_its_inputs(convert, frame_type, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = {name: convert(table) for name, table in MODELS.items()}
    top, truth = recblend.ensemble(models), convert(MODELS["m0"][:20])
    others = recblend.sample_negatives(models["m0"]), recblend.evaluate_users(models, truth)
    assert {type(frame) for frame in (top, *others, *recblend.split(models["m0"]))} == {frame_type}
    assert collect_rows(top) == collect_rows(recblend.ensemble(MODELS))


def get_persisted_ids(spark):
    """The ids of the cached RDDs. Delta's, from earlier tests, go whenever Java collects them."""
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def test_one_spark_frame_makes_a_lazy_result_and_leaves_the_session_as_it_was(spark):
    earlier_ids = get_persisted_ids(spark)
    cached = spark.createDataFrame(MODELS["m0"]).cache()
    cached.count()
    settings, caller_ids = spark.sql("set").collect(), get_persisted_ids(spark) - earlier_ids
    assert len(caller_ids) == 1
    top = recblend.ensemble(MODELS | {"m0": cached, "csv": SAMPLE_MODELS[0]}, min_full=0.1)
    assert isinstance(top, type(cached))
    assert spark.sql("set").collect() == settings
    assert get_persisted_ids(spark) - earlier_ids == caller_ids
    assert cached.storageLevel.useMemory
    assert not [table for table in spark.catalog.listTables() if table.isTemporary]
    assert collect_rows(top) == collect_rows(recblend.ensemble(MODELS | {"csv": SAMPLE_MODELS[0]}))


def test_no_check_depends_on_what_the_caller_does_next(spark):
    other = spark.createDataFrame(MODELS["m1"].assign(user=lambda table: table.user + 100))
    with pytest.raises(recblend.InputError, match="shares no users"):
        recblend.ensemble({"a": MODELS["m0"], "b": other})


@on_spark
@pytest.mark.parametrize("method", ["borda", "zscore"])
def test_on_spark_the_blend_is_native_windows_after_one_shuffle(engine, method):
    top = recblend.ensemble(MODELS, method=method, layout="list", engine=engine)
    plan = top._jdf.queryExecution().executedPlan().toString()
    assert len(re.findall(r"\bExchange ", plan)) == 1
    assert "Window [row_number()" in plan
    assert not re.search("Python|Pandas|MapInArrow", plan)


def test_the_functions_are_visible():
    assert {"ensemble", "tune", "NegativeSampler"} <= set(dir(recblend))
    assert all(getattr(recblend, name).__doc__ for name in recblend.__all__)


@pytest.mark.slow
@embedded
def test_reports_and_gates(lib, tmp_path):
    lib.ensemble(SAMPLE_MODELS, truth=SAMPLE / "truth.csv", report=tmp_path / "a.html")
    assert "3,000 rows for 300 users" in (tmp_path / "a.html").read_text()
    lib.evaluate(SAMPLE_MODELS, SAMPLE / "truth.csv", report=tmp_path / "a.html")
    assert "Means over 300 users" in (tmp_path / "a.html").read_text()
    with pytest.raises(recblend.GateError, match="below min_full=1"):
        lib.ensemble(MODELS, min_full=1)


@embedded
@pytest.mark.parametrize(
    "options", [{"layout": "triplet", "per": "user", "seed": -2}, {"strategy": "popularity"}]
)
def test_the_sampler_gives_each_epoch_the_commands_rows(run_command, options):
    sampler = recblend.NegativeSampler(SAMPLE / "log.csv", **options)
    flags = [f"--{name}={value}" for name, value in options.items()]
    run_command("negatives", SAMPLE / "log.csv", *flags, "--epoch 3 --output out")
    written = pd.read_parquet("out")
    assert list(sampler.epoch(3)) == list(written)
    assert collect_rows(pd.DataFrame(sampler.epoch(3))) == collect_rows(written)
    assert collect_rows(pd.DataFrame(sampler.epoch(4))) != collect_rows(written)


SITE = (
    "<configuration><property><name>fs.defaultFS</name><value>{}</value></property></configuration>"
)


@pytest.mark.parametrize(
    ("request_values", "files", "expected"),
    [
        ({"paths": ["a.csv", "file:///b"]}, {}, "duckdb"),
        ({"paths": ["hdfs://nn/a"]}, {}, "spark"),
        ({"paths": ["table:db.a"]}, {}, "spark"),
        ({"settings": {"spark.master": "local"}}, {}, "spark"),
        ({"comet": True}, {}, "spark"),
        ({}, {"spark-defaults.conf": "spark.master yarn"}, "spark"),
        ({}, {"spark-defaults.conf": "# spark.master yarn\nspark.driver.memory 2g"}, "duckdb"),
        ({}, {"core-site.xml": SITE.format("hdfs://nn:8020")}, "spark"),
        ({}, {"core-site.xml": SITE.format("file:///")}, "duckdb"),
        ({"engine": "duckdb"}, {"spark-defaults.conf": "spark.master yarn"}, "duckdb"),
    ],
)
def test_the_automatic_engine(request_values, files, expected, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for variable in ("SPARK_CONF_DIR", "HADOOP_CONF_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert selection.select_engine(BackendRequest(**request_values)) == expected


@embedded
def test_sparks_flags_are_not_ignored_on_the_embedded_engine(run_command):
    assert "needs Spark" in run_command("ensemble a --output b --master local", code=2)


@embedded
def test_temporary_files_are_cleared_and_so_are_a_killed_runs(run_command, monkeypatch):
    Path("tmp/recblend-scratch-dead").mkdir(parents=True)
    Path("tmp/recblend-scratch-dead/held").touch()
    monkeypatch.setattr("tempfile.tempdir", str(Path("tmp").resolve()))
    run_command("ensemble", *SAMPLE_MODELS, "--output top")
    assert not list(Path("tmp").iterdir())


def test_unused_pandas_columns_may_have_any_type():
    plain = make_scores([(1, 10, 2.0), (1, 11, 1.0)])
    unusual = plain.assign(
        note=[1, "x"], band=pd.cut(plain.score, 2), score=plain.score.astype("Sparse[float]")
    )
    top = recblend.ensemble({"a": unusual.set_index("user", drop=False)})
    assert collect_rows(top) == collect_rows(recblend.ensemble({"a": plain}))


def test_a_list_in_place_of_a_table_is_an_input_error():
    frame = make_scores([(1, 1, 1.0)])
    with pytest.raises(recblend.InputError, match="a: give one table"):
        recblend.ensemble({"a": [frame]})
    with pytest.raises(recblend.InputError, match="log: give one table"):
        recblend.split([frame])


def test_numpy_values_are_accepted_as_options():
    model = {"a": make_scores([(1, 1, 2.0), (1, 2, 1.0)])}
    options = {"k": np.int64(1), "weights": {"a": np.float32(2)}, "explain": np.True_}
    assert recblend.ensemble(model, **options).a_points.tolist() == [2]
    for k in (np.int64(1), np.array([1]), [np.int32(1)]):
        recall = recblend.evaluate(model, model["a"].copy(), k=k, metrics=np.array(["recall"]))
        assert recall.to_dict() == {"recall@1": {"a": 0.5}}


@pytest.mark.parametrize("score", ["0x1p3", "0X10"])
def test_hexadecimal_scores_are_rejected(lib, score):
    with pytest.raises(recblend.InputError, match=rf"not a number \({score}\)"):
        lib.ensemble({"a": make_scores([(1, 1, score)])})


def test_a_segment_named_all_has_a_row_of_its_own():
    truth = make_scores([(1, 1, 1.0), (2, 2, 1.0)])
    segments = pd.DataFrame({"user": [1, 2], "segment": ["all", "new"]})
    recall = recblend.evaluate({"a": truth[:1]}, truth, segments=segments)["recall@10"]
    assert recall.droplevel("model").to_dict() == {"all": 0.5, "all (segment)": 1, "new": 0}
