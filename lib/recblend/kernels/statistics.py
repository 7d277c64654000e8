"""The counts that validation needs, taken from the partitions that a vectorized pass reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recblend.kernels.arrow import view_as_numpy
from recblend.kernels.ids import EncodedIds, match_pattern
from recblend.kernels.partitions import UserPartition
from recblend.kernels.ragged import Array
from recblend.kernels.runs import UserRuns

#: A text id that is a number with a leading zero.
PADDED_PATTERN = "0[0-9]+"
_SAMPLED_ITEMS = 2_000


class TableStatistics(NamedTuple):
    """The counts of one table. In a set of peers, the run's table t has the bit 1 << t."""

    row_count: int = 0
    invalid_count: int = 0
    user_count: int = 0
    max_list_length: int = 0
    #: The tables that share a user with this one.
    user_peers: int = 0
    #: Tables that are known to share an item with this one. There may be more.
    item_peers: int = 0
    #: How many of its users are to get a list, and how many of those are in no earlier table.
    target_user_count: int = 0
    new_target_user_count: int = 0
    #: How many of its text ids are numbers with a leading zero.
    padded_user: int = 0
    padded_item: int = 0

    def merge_counts(self, other: "TableStatistics") -> "TableStatistics":
        """Return the counts of two disjoint sets of users together."""
        return TableStatistics(*(a + b for a, b in zip(self, other, strict=True)))._replace(
            max_list_length=max(self.max_list_length, other.max_list_length),
            user_peers=self.user_peers | other.user_peers,
            item_peers=self.item_peers | other.item_peers,
        )


@dataclass(frozen=True)
class CountingKernel:
    """Runs a kernel on a partition, and counts the inputs that have `bits`."""

    kernel: Callable[[UserPartition], tuple[pa.Table, Any]]
    bits: Mapping[int, int] = field(default_factory=dict)
    #: The bits of the inputs whose users are to get a list.
    target_bits: int = 0

    def __call__(self, inputs: Sequence[UserRuns]) -> tuple[pa.Table, Any]:
        """Return the kernel's rows, and the statistics together with the kernel's own result."""
        partition = UserPartition.from_runs(inputs)
        rows, result = self.kernel(partition)
        return rows, (self._count_tables(partition), result)

    def _count_tables(self, partition: UserPartition) -> dict[int, TableStatistics]:
        owners = np.array(list(self.bits.values()), np.int64) @ partition.has_user[list(self.bits)]
        sampled_items = [
            set(table["item"][:_SAMPLED_ITEMS].tolist()) if "item" in table else set()
            for table in partition.tables
        ]
        padded_users, padded_items = _mark_padded(partition.users), _mark_padded(partition.items)
        statistics = {}
        for index, bit in self.bits.items():
            has_user = partition.has_user[index]
            lengths, peers = partition.lengths[index, has_user], owners[has_user]
            is_target = peers & self.target_bits != 0
            item_bits = (
                other_bit
                for other, other_bit in self.bits.items()
                if not sampled_items[other].isdisjoint(sampled_items[index])
            )
            statistics[index] = TableStatistics(
                row_count=int(np.maximum(lengths, 1).sum()),  # an empty list has one row
                user_count=len(lengths),
                max_list_length=int(lengths.max(initial=0)),
                user_peers=int(np.bitwise_or.reduce(peers)),
                item_peers=sum(item_bits),
                target_user_count=int(is_target.sum()),
                new_target_user_count=int((is_target & (peers & (bit - 1) == 0)).sum()),
                padded_user=_count_marked(padded_users, has_user),
                padded_item=_count_marked(padded_items, partition.tables[index].get("item", [])),
            )
        return statistics


def merge_statistics(parts: Sequence[Mapping[int, TableStatistics]], index: int) -> TableStatistics:
    """Add up the partitions' statistics of one input."""
    return reduce(TableStatistics.merge_counts, (part[index] for part in parts), TableStatistics())


def _mark_padded(ids: EncodedIds) -> Array | None:
    """Return whether each code's id has a leading zero, or None if no id has."""
    if ids.dictionary is None or ids.dictionary.type != pa.large_string():
        return None
    is_padded = view_as_numpy(match_pattern(ids.dictionary, PADDED_PATTERN))
    return is_padded if is_padded.any() else None


def _count_marked(is_marked: Array | None, selection: Any) -> int:
    return 0 if is_marked is None else int(is_marked[selection].sum())
