"""Blocks: the ranked lists of some users of one fold, with each row's gain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from recblend.kernels.filters import RowFilter
from recblend.kernels.formulas import LazyColumns, evaluate_formula
from recblend.kernels.lists import Lists
from recblend.kernels.metrics import Truth
from recblend.kernels.partitions import UserChunk, UserPartition
from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
)
from recblend.tuning.folds import FoldSet
from recblend.tuning.passes import PICKLED_SCHEMA, pickle_value

#: The variables of the stacker's context that come from the history.
HISTORY_COLUMNS = ("popularity", "activity")


@dataclass(frozen=True)
class DepthView:
    """A block's lists at one depth. A candidate is a distinct (user, item) pair of `lists`."""

    lists: Lists
    _formula_values: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def row_candidates(self) -> Ints:
        """Each row's candidate."""
        candidates = np.empty(self.lists.row_count, np.int64)
        candidates[self.lists.pairs.rows] = self.lists.pairs.pair_indices
        return candidates

    @cached_property
    def candidate_counts(self) -> Ints:
        """Each user's number of candidates."""
        return self.lists.count_pairs_by_user()

    @cached_property
    def users(self) -> Ints:
        """Each candidate's user."""
        return expand_run_indices(self.candidate_counts)

    @cached_property
    def gains(self) -> Floats:
        """Each candidate's gain."""
        return self.get_candidate_column("gain")

    @cached_property
    def hit_rows(self) -> Ints:
        """The rows whose item is relevant."""
        return np.flatnonzero(self.lists.columns["gain"])

    @cached_property
    def _formula_columns(self) -> LazyColumns:
        return self.lists.get_formula_columns()

    def get_candidate_column(self, name: str) -> Array:
        """Return a column whose value depends only on the user and the item, by candidate."""
        return self.lists.columns[name][self.lists.pairs.first_rows]

    def evaluate_rows(self, formula: str) -> Array:
        """Return the value of one of the methods' formulas for each row."""
        if formula not in self._formula_values:
            values = evaluate_formula(formula, self._formula_columns)
            self._formula_values[formula] = np.broadcast_to(values, self.lists.row_count)
        return self._formula_values[formula]

    def expand_by_model(self, values: Array) -> Array:
        """Return each row's value, from values by model. The fallback's rows get 0."""
        by_table = np.zeros(len(self.lists.lengths), values.dtype)
        by_table[: len(values)] = values
        return by_table.repeat(self.lists.lengths.sum(1))

    def build_model_matrix(self, row_values: Array) -> Floats:
        """Return values by table and candidate, with 0 where the table lacks the candidate."""
        matrix = np.zeros((len(self.lists.lengths), len(self.users)))
        matrix[self.lists.table_indices, self.row_candidates] = row_values
        return matrix

    def find_first_rows(self, is_preferred: Array) -> tuple[Ints, Array]:
        """Return each candidate's tie breaker, and whether a preferred table lists it.

        As in `ensemble`, the tie breaker is the candidate's first row when the preferred tables,
        which are the models with a weight, are moved to the front.
        """
        row_count, pairs = self.lists.row_count, self.lists.pairs
        if is_preferred.sum() == len(self.lists.lengths):
            return pairs.first_rows, np.ones(len(pairs.keys), bool)
        rows = np.arange(row_count) + row_count * ~self.expand_by_model(is_preferred)
        first_rows = pairs.reduce_values(np.minimum, rows)
        return first_rows, first_rows < row_count


@dataclass(frozen=True)
class Block:
    """The users who have a hit in some list. Any blend scores 0 for the others."""

    fold: int
    #: The models' lists and then any fallback's, with a `gain` column.
    lists: Lists
    #: The models' list lengths, by model and user, for users without a hit too.
    all_list_lengths: Ints
    hash_keys: Ints
    relevant_counts: Ints
    ideal_dcg: Floats
    _views: dict[int, DepthView] = field(default_factory=dict)

    @property
    def model_count(self) -> int:
        """The number of models."""
        return len(self.all_list_lengths)

    def get_view(self, depth: int | None = None) -> DepthView:
        """Return the lists cut to `depth`, which does not apply to the fallback."""
        depths = self.lists.lengths.max(1, initial=0)
        max_depth = int(depths[: self.model_count].max())
        depth = depths[: self.model_count] = min(depth or max_depth, max_depth)
        if depth not in self._views:
            self._views[depth] = DepthView(self.lists.rank_items(depths))
        return self._views[depth]


@dataclass(frozen=True)
class BlockKernel:
    """Turns a partition of one window into pickled blocks."""

    #: The models' inputs, and then any fallback's.
    list_inputs: Sequence[int]
    model_count: int
    #: The input with `gain`, `hash_key` and `is_first_round` for the sampled users.
    truth_input: int
    #: The input with HISTORY_COLUMNS for every listed pair, if the stacker needs them.
    history_input: int | None
    row_filter: RowFilter
    depth: int
    k: int
    #: The window's folds, among which the hash key chooses.
    folds: FoldSet

    def __call__(self, partition: UserPartition) -> tuple[pa.Table, None]:
        truth, lengths = partition.tables[self.truth_input], partition.lengths[self.truth_input]
        users = np.flatnonzero(lengths)
        first_rows = compute_offsets(lengths)[users]
        fold_indices = truth["hash_key"][first_rows].astype(np.int64) % len(self.folds)
        groups = 2 * fold_indices + (truth["is_first_round"][first_rows] > 0)
        rows = [PICKLED_SCHEMA.empty_table()]
        for group in np.unique(groups).tolist():
            selected = _take_users(partition, users[groups == group])
            for chunk, lists, _ in self.row_filter.iterate_lists(selected, self.list_inputs):
                block = self._build_block(self.folds[group // 2], chunk, lists)
                rows.append(pickle_value(block, is_first_round=bool(group % 2)))
        return pa.concat_tables(rows), None

    def _build_block(self, fold: int, chunk: UserChunk, lists: Lists) -> Block:
        depths = np.full(len(self.list_inputs), self.k)  # no list needs more of the fallback
        depths[: self.model_count] = self.depth
        lists = lists.rank_items(depths)
        truth_lists = chunk.get_lists([self.truth_input])
        truth = Truth.from_lists(truth_lists)
        columns = {n: lists.columns[n] for n in ("item", "key", "score") if n in lists.columns}
        columns["gain"] = truth.get_gains(lists.pair_keys)
        if self.history_input is not None:
            history = chunk.get_lists([self.history_input])
            # The fallback's pairs may be missing, and their values are never used.
            rows = np.append(history.pairs.first_rows, -1)[history.pairs.find_keys(lists.pair_keys)]
            columns |= {n: np.append(history.columns[n], 0)[rows] for n in HISTORY_COLUMNS}
        has_hit = np.bincount(lists.user_indices, columns["gain"], lists.lengths.shape[1]) > 0
        is_kept = lists.expand_by_list(has_hit)
        columns = {name: values[is_kept] for name, values in columns.items()}
        hash_keys = truth_lists.columns["hash_key"][compute_offsets(truth_lists.lengths[0])[:-1]]
        return Block(
            fold,
            Lists(lists.lengths[:, has_hit], lists.item_count, columns),
            lists.lengths[: self.model_count],
            hash_keys[has_hit].astype(np.int64),
            truth.relevant_counts[has_hit],
            truth.compute_ideal_dcg(self.k)[has_hit],
        )


def _take_users(partition: UserPartition, users: Ints) -> UserPartition:
    """Return the rows of some users, which are numbered from 0 again and have no ids."""
    tables = []
    for lengths, columns in zip(partition.lengths, partition.tables, strict=True):
        rows = concatenate_ranges(compute_offsets(lengths)[users], lengths[users])
        tables.append({name: values[rows] for name, values in columns.items()})
    has_user, lengths = partition.has_user[:, users], partition.lengths[:, users]
    return replace(partition, has_user=has_user, lengths=lengths, tables=tables)
