"""Boundary cases of the vectorized plan."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import recblend
from recblend.backends.vectorized import ranges
from recblend.backends.vectorized.reading import BatchConverter, list_segments
from recblend.plan import InvalidRowsError


def test_minimum_int64_user_is_in_one_partition(monkeypatch):
    monkeypatch.setattr(ranges, "PARTITION_ROWS", 8)
    users = [-(2**63)] * 40 + [-(2**63) + 1] * 8
    schema = pa.schema([("user", pa.int64()), ("item", pa.int64())])
    table = pa.table({"user": users, "item": np.arange(48), "is_invalid": [False] * 48})
    segments = list_segments(0, BatchConverter(schema), table)

    (user_range,) = ranges.plan_user_ranges(segments, 1, 100)
    partitions = [runs for (runs,) in user_range.read_partitions([schema])]

    assert [user for runs in partitions for user in runs.users.to_pylist()] == sorted(set(users))
    assert sum(runs.row_count for runs in partitions) == len(users)


def test_users_outside_a_segments_bounds_are_not_lost():
    schema = pa.schema([("user", pa.int64())])
    table = pa.table({"user": [1, 9], "is_invalid": [False] * 2})
    (segment,) = list_segments(0, BatchConverter(schema), table)
    (user_range,) = ranges.plan_user_ranges([replace(segment, user_bounds=(1, 5))], 1, 100)
    with pytest.raises(InvalidRowsError):
        list(user_range.read_partitions([schema]))


@pytest.mark.parametrize("table_format", ["parquet", "delta"])
def test_only_the_selected_partition_is_blended(tmp_path, table_format):
    table = pa.table({"user": [1, 1, 2], "item": [7, 8, 9], "score": [2, 1, 1], "dt": list("aba")})
    if table_format == "delta":
        write_deltalake(tmp_path / "model", table, partition_by=["dt"])
    else:
        pq.write_to_dataset(table, tmp_path / "model", ["dt"])
    for model in (tmp_path / "model/dt=a", {"path": tmp_path / "model", "partition": {"dt": "a"}}):
        assert sorted(recblend.ensemble({"m": model}, plan="vectorized")["item"]) == [7, 9]


def test_lower_is_better_with_tiny_scores_and_an_empty_seen_table():
    model = pa.table({"user": [1] * 3, "item": [7, 8, 9], "score": [3e-200, 1e-200, 2e-200]})
    top = recblend.ensemble(
        {"m": model}, method="zscore", lower_is_better=["m"], seen=model[:0], plan="vectorized"
    )
    assert top.select(["item", "score"]).to_pydict() == {"item": [8, 9, 7], "score": [1, 0, -1]}
