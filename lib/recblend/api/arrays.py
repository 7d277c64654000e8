"""`from_arrays`, `from_scores` and `from_sparse`: tables from a recommender's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from recblend.errors import InputError

#: Libraries pad with infinity, or with the largest float32 or bfloat16.
_PADDING_MAGNITUDE = 3e38
#: The number of scores that `from_scores` converts and ranks at a time.
_BLOCK_SIZE = 1 << 20


def from_arrays(
    items: ArrayLike,
    scores: ArrayLike | None = None,
    user_ids: ArrayLike | None = None,
    item_ids: ArrayLike | None = None,
    *,
    lower_is_better: bool | None = None,
) -> pd.DataFrame:
    """Convert top-N arrays or tensors, as from implicit, Faiss or `torch.topk`, to a table.

    The table has the columns `user, item, rank, score`. Padding is removed: a negative index, a
    masked score (infinite, or the extreme value of its type), and trailing pairs of zeros.

    Args:
        items: The item indices, a row for each user.
        scores: The scores, in the same shape. Without them, each row's order is its ranking.
        user_ids: The id of each row; by default its index.
        item_ids: The id of each item index; by default the index itself.
        lower_is_better: Whether the scores are distances, which are then negated. It is required
            if the scores ascend along the rows.

    Example:
        recblend.from_arrays([[2, 0], [1, -1]], [[0.9, 0.4], [0.7, 0.0]], user_ids=["ann", "bo"])
    """
    indices = _to_matrix("items", items)
    if indices.dtype.kind not in "iu":
        raise InputError(
            f"items must hold integer indices, not {indices.dtype}. Faiss and torch.topk return "
            "the scores first, and from_arrays takes the items first."
        )
    is_valid, values = indices >= 0, None
    if scores is not None:
        values = _widen_scores(_to_matrix("scores", scores))
        if values.shape != indices.shape:
            raise InputError(f"items has the shape {indices.shape}, and scores {values.shape}.")
        is_valid &= ~_find_zero_padding(indices, values)
        if lower_is_better is None and _is_ascending(values, is_valid):
            raise InputError(
                "scores ascend along each row, as distances do. Pass lower_is_better=True if the "
                "first item is the best, or lower_is_better=False if the last is."
            )
        values = -values if lower_is_better else values
        is_valid &= ~(values <= -_PADDING_MAGNITUDE)
    return _build_top_table(indices, values, is_valid, user_ids, item_ids)


def from_scores(
    matrix: ArrayLike,
    depth: int,
    user_ids: ArrayLike | None = None,
    item_ids: ArrayLike | None = None,
) -> pd.DataFrame:
    """Take each user's best items from a dense score matrix, as `user, item, rank, score`.

    It reads about a million scores at a time, so the matrix may be memory-mapped.
    Of tied items, the one with the lower index is first. A score of `-inf` masks an item.

    Args:
        matrix: An array, a tensor or a pandas DataFrame, with a row for each user and a column
            for each item. Higher scores are better.
        depth: The number of items to keep for each user.
        user_ids: The id of each row; by default its index, or a DataFrame's label.
        item_ids: The id of each column; by default its index, or a DataFrame's label.

    Example:
        recblend.from_scores([[0.1, 0.9, 0.5], [0.8, 0.2, 0.3]], 2, item_ids=["a", "b", "c"])
    """
    rows: Any = matrix if hasattr(matrix, "shape") else _to_matrix("matrix", matrix)
    if hasattr(rows, "tocoo") or len(rows.shape) != 2 or 0 in rows.shape:
        raise InputError("matrix must be dense and not empty, with a row for each user.")
    if not isinstance(depth, int | np.integer) or depth < 1:
        raise InputError(f"depth must be an integer of 1 or more, not {depth!r}.")
    user_count, item_count = rows.shape
    if isinstance(rows, pd.DataFrame):
        user_ids = rows.index if user_ids is None else user_ids
        item_ids = rows.columns if item_ids is None else item_ids
        rows = rows.iloc
    item_ids = _validate_ids("item_ids", item_ids, item_count)
    step, index_blocks, score_blocks = max(_BLOCK_SIZE // item_count, 1), [], []
    for start in range(0, user_count, step):
        block = _widen_scores(_to_matrix("matrix", rows[start : start + step]))
        if len(invalid_rows := np.flatnonzero(np.isnan(block).any(axis=1))):
            raise InputError(
                f"matrix has NaN in row {start + invalid_rows[0]}. Mask an item with -inf."
            )
        index_blocks.append(_select_top_columns(block, min(depth, item_count)))
        score_blocks.append(np.take_along_axis(block, index_blocks[-1], axis=1))
    indices, scores = np.concatenate(index_blocks), np.concatenate(score_blocks)
    return _build_top_table(indices, scores, scores > -_PADDING_MAGNITUDE, user_ids, item_ids)


def from_sparse(
    matrix: Any, user_ids: ArrayLike | None = None, item_ids: ArrayLike | None = None
) -> pd.DataFrame:
    """Convert the nonzero entries of a SciPy sparse matrix to a log of `user, item, rating`.

    A matrix can also be passed as a table directly, and its indices are then the ids.

    Args:
        matrix: A row for each user and a column for each item.
        user_ids: The id of each row; by default its index.
        item_ids: The id of each column; by default its index.

    Example:
        recblend.from_sparse(scipy.sparse.csr_array([[0, 3], [1, 0]]), item_ids=["a", "b"])
    """
    if not hasattr(matrix, "tocoo") or matrix.ndim != 2:
        raise InputError("matrix must be a two-dimensional SciPy sparse matrix.")
    compressed = matrix.tocsr(copy=True)
    compressed.sum_duplicates()
    compressed.eliminate_zeros()
    entries = compressed.tocoo()
    return pd.DataFrame(
        {
            "user": _map_ids(entries.row, _validate_ids("user_ids", user_ids, matrix.shape[0])),
            "item": _map_ids(entries.col, _validate_ids("item_ids", item_ids, matrix.shape[1])),
            "rating": entries.data.astype(np.int8) if entries.dtype == bool else entries.data,
        }
    )


def _to_numpy(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a PyTorch tensor
        values = values.detach().cpu()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
    return np.asarray(values)


def _to_matrix(name: str, values: Any) -> NDArray[Any]:
    """Convert `values` to a numeric matrix. One dimension is a single user's row."""
    try:
        matrix = np.atleast_2d(_to_numpy(values))
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold numbers, with a row for each user. It has the shape {matrix.shape} "
            f"and the type {matrix.dtype}."
        )
    return matrix


def _widen_scores(scores: NDArray[Any]) -> NDArray[Any]:
    """Convert `scores` to float32 or float64. The extremes of float16 become infinite."""
    if scores.dtype == np.float16:
        is_extreme = np.abs(scores) == np.finfo(np.float16).max
        return np.where(is_extreme, np.copysign(np.inf, scores), scores).astype(np.float32)
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def _find_zero_padding(indices: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.bool_]:
    """Find the trailing (0, 0.0) pairs with which implicit fills a list longer than the catalog.

    They all follow the real entry of item 0, since the list then holds every item.
    """
    is_repeat = np.cumsum(indices == 0, axis=1, dtype=np.int32) > 1
    return is_repeat & (indices == 0) & (scores == 0)


def _is_ascending(scores: NDArray[Any], is_valid: NDArray[np.bool_]) -> bool:
    is_real = is_valid & (np.abs(scores) < _PADDING_MAGNITUDE)
    is_pair, left, right = is_real[:, :-1] & is_real[:, 1:], scores[:, :-1], scores[:, 1:]
    return bool((is_pair & (left < right)).any() and not (is_pair & (left > right)).any())


def _select_top_columns(scores: NDArray[Any], depth: int) -> NDArray[np.intp]:
    """Return the columns of each row's `depth` highest scores, in ascending order of column."""
    threshold = np.partition(scores, -depth, axis=1)[:, [-depth]]
    is_above, is_tied = scores > threshold, scores == threshold
    tie_quota = depth - is_above.sum(axis=1, keepdims=True)
    is_selected = is_above | (is_tied & (np.cumsum(is_tied, axis=1, dtype=np.int32) <= tie_quota))
    return np.nonzero(is_selected)[1].reshape(-1, depth)


def _build_top_table(
    indices: NDArray[Any],
    scores: NDArray[Any] | None,
    is_valid: NDArray[np.bool_],
    user_ids: ArrayLike | None,
    item_ids: ArrayLike | None,
) -> pd.DataFrame:
    """Rank each row's valid entries by score. Tied entries keep their order."""
    if scores is not None:
        order = np.argsort(-scores, axis=1, kind="stable")
        indices, scores, is_valid = (
            np.take_along_axis(matrix, order, axis=1) for matrix in (indices, scores, is_valid)
        )
    items, item_map = indices[is_valid], _validate_ids("item_ids", item_ids)
    if item_map is not None and items.size and items.max() >= len(item_map):
        raise InputError(f"items has the index {items.max()}, and item_ids {len(item_map)} ids.")
    user_map = _validate_ids("user_ids", user_ids, len(indices))
    columns = {
        "user": _map_ids(np.nonzero(is_valid)[0], user_map),
        "item": _map_ids(items, item_map),
        "rank": np.cumsum(is_valid, axis=1, dtype=np.int32)[is_valid],
    }
    return pd.DataFrame(columns if scores is None else columns | {"score": scores[is_valid]})


def _validate_ids(name: str, ids: Any, expected_count: int | None = None) -> NDArray[Any] | None:
    if ids is None:
        return None
    array = _to_numpy(ids)
    if array.ndim != 1:
        raise InputError(f"{name} must be a list or an array, with the id of each index.")
    if expected_count not in (None, len(array)):
        raise InputError(f"{name} must have {expected_count:,} ids, not {len(array):,}.")
    if len(duplicates := array[pd.Index(array).duplicated()]):
        raise InputError(f"{name} has the id {duplicates[0]} more than once.")
    return array.astype(object) if array.dtype.kind == "U" else array


def _map_ids(indices: NDArray[Any], ids: NDArray[Any] | None) -> NDArray[Any]:
    return indices.astype(np.int64) if ids is None else ids[indices]
