"""Which rows of the models' lists may be recommended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recblend.kernels.lists import Lists
from recblend.kernels.partitions import UserChunk, UserPartition
from recblend.kernels.ragged import Array


@dataclass(frozen=True)
class RowFilter:
    """The filters of a run. Tables of users and of pairs are given as indices of inputs."""

    seen_inputs: Sequence[int] = ()
    excluded_pair_inputs: Sequence[int] = ()
    allowed_pair_inputs: Sequence[int] = ()
    excluded_items: pa.Array | None = None
    allowed_items: pa.Array | None = None
    #: A user must be in one of these inputs, if there are any.
    target_user_inputs: Sequence[int] = ()

    def iterate_lists(
        self, partition: UserPartition, list_inputs: Sequence[int]
    ) -> Iterator[tuple[UserChunk, Lists, dict[str, Array]]]:
        """Yield each chunk with its eligible rows, and how many rows of each input break a rule."""
        for name, items in (("excluded", self.excluded_items), ("allowed", self.allowed_items)):
            if items is not None:
                partition = partition.mark_items(f"is_{name}", items, list_inputs)
        for chunk in partition.iterate_chunks():
            lists = chunk.get_lists(list_inputs)
            broken = self._mark_broken_rules(chunk, lists)
            masks = list(broken.values())
            if self.seen_inputs:
                masks.append(lists.mark_pairs_of(chunk.get_lists(self.seen_inputs)))
            if self.target_user_inputs:
                is_target = chunk.has_user[list(self.target_user_inputs)].max(0)
                masks.append(lists.expand_by_list(~is_target))
            counts = {
                rule: np.bincount(lists.table_indices[mask], minlength=len(list_inputs))
                for rule, mask in broken.items()
            }
            yield chunk, lists.filter_rows(~np.any(masks, 0)) if masks else lists, counts

    def _mark_broken_rules(self, chunk: UserChunk, lists: Lists) -> dict[str, Array]:
        broken = {}
        if self.excluded_items is not None:
            broken["exclude"] = lists.columns["is_excluded"]
        if self.excluded_pair_inputs:
            is_excluded = lists.mark_pairs_of(chunk.get_lists(self.excluded_pair_inputs))
            broken["exclude"] = is_excluded | broken.get("exclude", False)
        if self.allowed_items is not None:
            broken["catalog"] = ~lists.columns["is_allowed"]
        if self.allowed_pair_inputs:
            broken["catalog"] = ~lists.mark_pairs_of(chunk.get_lists(self.allowed_pair_inputs))
        return broken
