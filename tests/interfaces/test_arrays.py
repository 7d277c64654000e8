"""`from_arrays`, `from_scores` and `from_sparse`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import collect_rows
from scipy import sparse

import recblend
from recblend.api import arrays

FLOAT32_MAX = np.finfo(np.float32).max


@pytest.mark.parametrize(
    ("index", "score", "dtype"),
    [
        (-1, 0.0, np.float64),
        (1, -np.inf, np.float64),
        (1, -FLOAT32_MAX, np.float32),
        (1, np.finfo(np.float16).min, np.float16),
        (0, 0.0, np.float32),
    ],
)
def test_padding_is_removed(index, score, dtype):
    scores = np.array([[2, -1, score], [0, -3, score]], dtype)
    table = recblend.from_arrays([[2, 0, index], [0, 2, index]], scores, ["u", "v"], [7, 8, 9])
    assert collect_rows(table) == [("u", 7, 2, -1), ("u", 9, 1, 2), ("v", 7, 1, 0), ("v", 9, 2, -3)]


def test_rows_are_ranked_by_score_and_ties_keep_their_order():
    table = recblend.from_arrays([[5, 9, 3, 4]], [[1, 2, 2, 0]])
    assert table.item.tolist() == [9, 3, 5, 4]
    assert collect_rows(recblend.from_arrays([9, -1, 3])) == [(0, 3, 2), (0, 9, 1)]


def test_ascending_scores_need_a_direction():
    items, distances = [[4, 5, -1]], [[0.5, 2.0, FLOAT32_MAX]]
    with pytest.raises(recblend.InputError, match="lower_is_better=True"):
        recblend.from_arrays(items, distances)
    nearest = recblend.from_arrays(items, distances, lower_is_better=True)
    assert collect_rows(nearest) == [(0, 4, 1, -0.5), (0, 5, 2, -2.0)]
    assert recblend.from_arrays(items, distances, lower_is_better=False).item.tolist() == [5, 4]


@pytest.mark.parametrize("depth", [1, 4, 9, 20])
def test_from_scores_equals_a_full_sort_across_blocks(depth, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_SIZE", 40)
    matrix = np.random.default_rng(depth).choice([-np.inf, -1, 0, 1, 2], (30, 9))
    expected = [
        (user, item, rank, row[item])
        for user, row in enumerate(matrix)
        for rank, item in enumerate(sorted(range(9), key=(-row).__getitem__)[:depth], 1)
        if row[item] > -np.inf
    ]
    assert collect_rows(recblend.from_scores(matrix, depth)) == sorted(expected)


def test_from_scores_takes_a_frames_labels_as_ids():
    matrix = pd.DataFrame([[1, 3], [2, 0]], index=[20, 10], columns=["a", "b"])
    assert collect_rows(recblend.from_scores(matrix, 1)) == [(10, "a", 1, 2), (20, "b", 1, 3)]


def test_from_scores_does_not_copy_the_matrix():
    matrix = np.broadcast_to(np.arange(20_000, dtype=np.float32), (1_000, 20_000))
    tracemalloc.start()
    table = arrays.from_scores(matrix, 2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(table.item) == {19_998, 19_999}
    assert peak_bytes < matrix.nbytes / 4


def test_from_sparse_sums_duplicates_drops_zeros_and_leaves_the_matrix_unchanged():
    matrix = sparse.csr_array(([1, 2, 0, 5], [1, 1, 0, 2], [0, 3, 4]), shape=(2, 3))
    table = recblend.from_sparse(matrix, ["u", "v"], ["a", "b", "c"])
    assert collect_rows(table) == [("u", "b", 3), ("v", "c", 5)]
    assert matrix.nnz == 4


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("from_arrays", ([[0.9, 0.1]], [[1, 2]]), "takes the items first"),
        ("from_arrays", ([[1, 2]], [[0.9]]), "shape"),
        ("from_arrays", ([[1, 2], [1]],), "differ in length"),
        ("from_arrays", ([[1], [2]], None, ["u"]), "user_ids must have 2 ids, not 1"),
        ("from_arrays", ([[1], [2]], None, ["u", "u"]), "the id u more than once"),
        ("from_arrays", ([[2]], None, None, ["a", "b"]), "the index 2"),
        ("from_arrays", ([[0]], None, None, {"a": 0}), "a list or an array"),
        ("from_scores", ([[1.0], [np.nan]], 1), "NaN in row 1"),
        ("from_scores", ([[1.0]], 0), "depth"),
        ("from_scores", ([[1.0, 2.0]], 1, None, ["a"]), "item_ids must have 2 ids"),
        ("from_scores", (sparse.eye(2), 1), "dense"),
        ("from_sparse", (np.eye(2),), "sparse"),
    ],
)
def test_invalid_arguments(function, arguments, message):
    with pytest.raises(recblend.InputError, match=message):
        getattr(recblend, function)(*arguments)
