"""The SQL plan on the embedded engine with small partitions, over every pair of id types."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from helpers import collect_rows, generate_models

import recblend

ID_TYPES = {
    **{name: (pa.type_for_alias(name), int) for name in ("int8", "int32", "int64", "uint32")},
    "uint64": (pa.uint64(), lambda number: 2**64 - 200 + number),
    "small uint64": (pa.uint64(), int),
    "large int64": (pa.int64(), lambda number: 2**63 - 200 + number),
    "double": (pa.float64(), float),
    "decimal": (pa.decimal128(12, 0), Decimal),
    "digits": (pa.string(), str),
    "text": (pa.string(), "u{}".format),
    "uuid": (pa.uuid(), lambda number: uuid.UUID(int=number).bytes),
}
COMPATIBLE = ["int8", "int32", "int64", "uint32", "small uint64", "double", "decimal", "digits"]
CASES = [
    *((name, name) for name in ID_TYPES),
    *((name, "digits") for name in COMPATIBLE[:-1]),
    *((name, "int64") for name in COMPATIBLE if name != "int64"),
]


def write_table(path, rows, id_type):
    data_type, convert = ID_TYPES[id_type]
    users, items, scores = zip(*rows, strict=True)
    users = pa.array([convert(user) for user in users], data_type)
    pq.write_table(pa.table({"user": users, "item": items, "score": scores}), path, 50)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("model_type", "other_type"), CASES)
def test_partitions_give_the_reference_rows_and_recall(
    tmp_path, monkeypatch, model_type, other_type
):
    monkeypatch.setattr("recblend.backends.duckdb.partitioning.ROWS_PER_PARTITION", 300)
    models = generate_models(1, users=60, models=2)
    seen, truth = (rows[::4] for rows in generate_models(2, users=60, models=2).values())
    paths = {
        name: write_table(tmp_path / f"{name}.parquet", rows, model_type)
        for name, rows in models.items()
    }
    seen_path = write_table(tmp_path / "seen.parquet", seen, other_type)
    top = recblend.ensemble(paths, seen=seen_path, k=3, plan="sql")
    convert = ID_TYPES[model_type][1]
    user_numbers = {convert(user): user for user in range(60)}
    user_numbers |= {str(user): user for user in range(60)}
    user_numbers |= {uuid.UUID(int=user): user for user in range(60)}
    reference.assert_same_lists(
        [(user_numbers[row[0]], *row[1:]) for row in collect_rows(top)],
        reference.blend_models(models, k=3, seen=[row[:2] for row in seen]),
    )

    truth_path = write_table(tmp_path / "truth.parquet", [(*r[:2], 1) for r in truth], other_type)
    lists, recalls = reference.rank_items(models["m0"], depth=3), []
    for user, relevant in reference.rank_items(truth).items():
        recalls.append(len(dict(relevant).keys() & dict(lists.get(user, []))) / len(relevant))
    metrics = recblend.evaluate(paths, truth_path, k=3, metrics="recall", plan="sql")
    assert metrics.loc["m0", "recall@3"] == pytest.approx(sum(recalls) / len(recalls))
