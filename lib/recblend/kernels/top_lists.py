"""The first items of each model's lists, as rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recblend.kernels.arrow import view_as_arrow
from recblend.kernels.filters import RowFilter
from recblend.kernels.partitions import UserPartition


@dataclass(frozen=True)
class TopListKernel:
    """Ranks the eligible items of each list, and cuts it to `depth`."""

    model_inputs: Sequence[int]
    row_filter: RowFilter
    depth: int

    def __call__(self, partition: UserPartition) -> tuple[pa.Table, None]:
        """Return `user, item, model, rank, n`."""
        chunk_columns = []
        for chunk, lists, _ in self.row_filter.iterate_lists(partition, self.model_inputs):
            lists = lists.rank_items(self.depth)
            ids = lists.user_indices + chunk.first_user, lists.columns["item"]
            chunk_columns.append(
                [*ids, lists.table_indices, lists.ranks, lists.expand_by_list(lists.lengths)]
            )
        users, items, *numbers = (
            np.concatenate(parts) for parts in zip(*chunk_columns, strict=True)
        )
        arrays = [partition.users.decode_ids(users), partition.items.decode_ids(items)]
        names = ["user", "item", "model", "rank", "n"]
        return pa.Table.from_arrays([*arrays, *map(view_as_arrow, numbers)], names), None
