"""Scoring candidates with LightGBM's trees. Spark's workers run this, so it imports little."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def select_feature_columns(expressions: Sequence[str]) -> str:
    """Return SQL for the columns that `build_feature_matrix` reads."""
    return ", ".join(f"cast({sql} as float) as x{index}" for index, sql in enumerate(expressions))


def build_feature_matrix(table: pa.Table, feature_count: int) -> NDArray[np.float32]:
    """Return the features in row-major order, with NaN for null."""
    columns = [table[f"x{index}"].to_numpy() for index in range(feature_count)]
    return np.ascontiguousarray(np.array(columns).T)


def predict_corrections(model: str, features: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return what the trees add to each row's score. `model` is in LightGBM's text format."""
    import lightgbm

    booster: Any = lightgbm.Booster(model_str=model)
    return np.asarray(booster.predict(features, raw_score=True, num_threads=1))


@dataclass(frozen=True)
class Corrector:
    """Maps rows of `user, item` and `select_feature_columns` to `user, item, correction`."""

    model: str
    feature_count: int

    def __call__(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for table in filter(len, tables):
            features = build_feature_matrix(table, self.feature_count)
            corrections = pa.array(predict_corrections(self.model, features))
            yield table.select(["user", "item"]).append_column("correction", corrections)
