"""The step after fusion, which turns either plan's candidates into lists that obey the rules."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recblend.kernels.arrow import view_as_arrow, view_as_numpy
from recblend.kernels.candidates import CandidateKernel
from recblend.kernels.filters import RowFilter
from recblend.kernels.greedy import Caps
from recblend.kernels.ids import encode_items, encode_users
from recblend.kernels.list_rules import RULE_NAMES, ListRules, match_pairs
from recblend.kernels.lists import Lists
from recblend.kernels.partitions import UserChunk, UserPartition
from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
    order_within_runs,
    split_runs,
)

#: Greedy selection takes a step for each rank, so it needs more users at once than fusion does.
BATCH_ROWS = 500_000
#: This many of a user's counters for the caps' values weigh as much as one row.
_COUNTERS_PER_ROW = 32
#: The factor by which the part of the fallback grows, for the lists that it may still change.
_FALLBACK_GROWTH = 4


class ItemValues(NamedTuple):
    """A table without users, which every worker holds: a number for each item."""

    items: pa.Array
    values: Floats


class SharedFallback(NamedTuple):
    """The eligible items of a fallback without users, in order of segment and then of rank."""

    items: pa.Array
    #: By segment.
    lengths: Ints
    #: The input whose `segment` is each user's index into `lengths`, if there are segments.
    segment_input: int | None


@dataclass(frozen=True)
class RuleKernel:
    """Tables with users are given as indices of inputs, and the others by value."""

    k: int
    model_count: int
    #: The vectorized plan's kernel, or the input with the SQL plan's candidates and their `key`.
    candidates: CandidateKernel | int
    row_filter: RowFilter
    #: A user gets a list only if one of these inputs has the user.
    target_user_inputs: Sequence[int]
    pins: ItemValues | int
    boosts: ItemValues | int
    quotas: Mapping[int, int]
    #: Indexed as `capped_items` is, with a last item that has no values.
    caps: Caps
    capped_items: pa.Array
    fallback: SharedFallback
    #: The output's columns from `score` on.
    columns: Sequence[str]

    def __call__(self, partition: UserPartition) -> tuple[pa.Table, Counter[str]]:
        """Return the blended rows, and the counts of the summary."""
        rules = _PartitionRules(self, partition)
        partition, counts = rules.partition, Counter[str]()
        parts = [part for batch in rules.iterate_batches() for part in rules.apply(batch, counts)]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(columns["user"], kind="stable")
        columns = {name: values[order] for name, values in columns.items()}
        counts.update(rows=len(order), users=int((columns["rank"] == 1).sum()))
        counts.update(full=int((columns["rank"] == self.k).sum()))
        counts.update({f"votes{i}": int(n) for i, n in enumerate(np.bincount(columns["votes"]))})
        for model in range(self.model_count):
            counts[f"listed{model}"] = int(np.count_nonzero(columns["listed"] & (1 << model)))
        arrays = {
            "user": partition.users.decode_ids(columns["user"]),
            "item": partition.items.decode_ids(columns["item"]),
        }
        for name in ("rank", *self.columns):
            is_nullable = name.startswith(("model_rank", "rank_before"))
            arrays[name] = view_as_arrow(columns[name], columns[name] > 0 if is_nullable else None)
        if "rule" in arrays:
            arrays["rule"] = pa.array(RULE_NAMES).take(arrays["rule"])
        return pa.Table.from_arrays(list(arrays.values()), list(arrays)), counts


class _PartitionRules:
    """A `RuleKernel` whose items have the codes of one partition."""

    def __init__(self, kernel: RuleKernel, partition: UserPartition) -> None:
        self._kernel, fallback, pins = kernel, kernel.fallback, kernel.pins
        pinned_items = fallback.items[:0] if isinstance(pins, int) else pins.items
        self.partition, (self._pinned_items, self._fallback_items) = _add_items(
            partition, [pinned_items, fallback.items]
        )
        indices = self._find_items(kernel.capped_items)
        self._caps = replace(
            kernel.caps, starts=kernel.caps.starts[indices], lengths=kernel.caps.lengths[indices]
        )
        self._covering_values = self._caps.list_covering_values(self._fallback_items)
        self._is_allowed = np.ones(self.partition.items.code_count, bool)
        if (excluded := kernel.row_filter.excluded_items) is not None:
            self._is_allowed &= self._find_items(excluded) < 0
        if (allowed := kernel.row_filter.allowed_items) is not None:
            self._is_allowed &= self._find_items(allowed) >= 0
        self._item_boosts = np.ones(self.partition.items.code_count)
        if not isinstance(boosts := kernel.boosts, int):
            self._item_boosts = np.append(boosts.values, 1)[self._find_items(boosts.items)]

    def iterate_batches(self) -> Iterator[UserChunk]:
        """Yield consecutive users with about BATCH_ROWS rows in all."""
        partition = self.partition
        offsets = [compute_offsets(lengths) for lengths in partition.lengths]
        sizes = partition.lengths.sum(0) + self._kernel.k
        sizes += len(self._caps.limits) // _COUNTERS_PER_ROW
        for start, end in split_runs(sizes, BATCH_ROWS):
            tables = [
                {name: values[rows[start] : rows[end]] for name, values in table.items()}
                for table, rows in zip(partition.tables, offsets, strict=True)
            ]
            has_user, lengths = partition.has_user[:, start:end], partition.lengths[:, start:end]
            yield UserChunk(start, partition.items.code_count, has_user, lengths, tables)

    def apply(self, batch: UserChunk, counts: Counter[str]) -> Iterator[dict[str, Array]]:
        """Yield the columns of a batch's lists, some users at a time, and add to `counts`.

        A shared fallback may be long, and how much of it a list needs depends on the selection.
        So a list is selected again with more of the fallback, until the rest cannot change it.
        """
        kernel, is_target = self._kernel, batch.has_user[[*self._kernel.target_user_inputs]].max(0)
        candidates = self._load_candidates(batch, counts)
        pins = self._load_pins(batch, is_target, counts)
        fallback_starts, fallback_lengths = self._locate_fallbacks(batch, is_target)
        pair_boosts = batch.get_lists([kernel.boosts]) if isinstance(kernel.boosts, int) else None
        max_boosts = np.full(len(is_target), self._item_boosts[self._fallback_items].max(initial=1))
        if pair_boosts:
            np.maximum.at(max_boosts, pair_boosts.user_indices, pair_boosts.columns["value"])
        columns = {name: candidates.columns[name] for name in ("item", "listed")}
        pending = [(np.ones(len(is_target), bool), 0)]
        while pending:
            is_pending, prefix_length = pending.pop()
            lists = replace(candidates, columns=columns)
            if prefix_length:
                lengths = np.minimum(fallback_lengths, prefix_length) * is_pending
                items = self._fallback_items[concatenate_ranges(fallback_starts, lengths)]
                fallback = Lists(lengths[None], batch.item_count, {"item": items})
                fallback = fallback.filter_rows(self._mark_eligible(batch, fallback))
                lists = _append_items(lists.filter_rows(lists.expand_by_list(is_pending)), fallback)
            picks = ListRules(
                kernel.k,
                lists,
                pins,
                *self._find_boosts(lists, pair_boosts),
                kernel.quotas,
                self._caps,
                self._covering_values,
            ).select_items()
            # The next item of the fallback competes at this rank or a later one.
            next_ranks = (lists.lengths[0] + 1) / max_boosts
            is_final = (picks.deciding_ranks < next_ranks) & (lists.lengths[0] >= kernel.k)
            is_final = is_pending & (is_final | (fallback_lengths <= prefix_length))
            counts.update({name: int(n[is_final].sum()) for name, n in picks.counts.items()})

            users = expand_run_indices(picks.lengths)
            offsets = compute_offsets(lists.lengths[0])[users]
            blended_ranks = np.where(picks.rows < 0, 0, picks.rows - offsets + 1)
            output = _gather_columns(candidates, users, blended_ranks)
            output["score"][output["votes"] == 0] = 0
            output |= {
                "user": users + batch.first_user,
                "item": picks.items,
                "rank": concatenate_ranges(1, picks.lengths).astype(np.int32),
                "votes": output["votes"].astype(np.int32),
                "rule": picks.rules,
                "rank_before_rules": np.where(output["votes"] > 0, blended_ranks, 0),
            }
            yield {name: values[is_final[users]] for name, values in output.items()}

            prefix_length = _FALLBACK_GROWTH * (prefix_length or kernel.k)
            users = np.flatnonzero(is_pending & ~is_final)
            sizes = np.minimum(fallback_lengths[users], prefix_length)
            for start, end in split_runs(sizes, BATCH_ROWS):
                is_pending = np.isin(np.arange(len(is_target)), users[start:end])
                pending.append((is_pending, prefix_length))

    def _find_items(self, items: pa.Array) -> Ints:
        """Return the index into `items` of each code, or -1."""
        encoded = self.partition.items
        indices = pc.index_in(encoded.decode_ids(np.arange(encoded.code_count)), items)
        return np.where(view_as_numpy(indices.is_valid()), view_as_numpy(indices), -1)

    def _load_candidates(self, batch: UserChunk, counts: Counter[str]) -> Lists:
        source = self._kernel.candidates
        if isinstance(source, CandidateKernel):
            partition = replace(
                self.partition, has_user=batch.has_user, lengths=batch.lengths, tables=batch.tables
            )
            return source.rank_candidates(partition, counts)
        lists = batch.get_lists([source]).sort_rows()
        listed = lists.columns["listed"].astype(np.int64)
        return replace(lists, columns={**lists.columns, "listed": listed})

    def _load_pins(self, batch: UserChunk, is_target: Array, counts: Counter[str]) -> Lists:
        """Return the pins that are placed, in order of rank, and count the others."""
        source = self._kernel.pins
        if isinstance(source, int):
            pins = batch.get_lists([source])
            is_first = np.zeros(pins.row_count, bool)
            is_first[pins.pairs.first_rows] = True
            pins = pins.filter_rows(is_first)
        else:
            lengths = is_target * len(source.values)
            rows = concatenate_ranges(0, lengths)
            columns = {"item": self._pinned_items[rows], "value": source.values[rows]}
            pins = Lists(lengths[None], batch.item_count, columns)
        order = order_within_runs(pins.user_indices, pins.columns["value"], pins.ranks)
        pins = replace(pins, columns={name: values[order] for name, values in pins.columns.items()})
        is_used = is_target[pins.user_indices] & (pins.columns["value"] <= self._kernel.k)
        is_eligible = self._mark_eligible(batch, pins)
        counts["pins_unused"] += int((~is_used).sum())
        counts["pins_blocked"] += int((is_used & ~is_eligible).sum())
        return pins.filter_rows(is_used & is_eligible)

    def _locate_fallbacks(self, batch: UserChunk, is_target: Array) -> tuple[Ints, Ints]:
        """Return where each user's fallback starts among the shared items, and its length."""
        fallback, segments = self._kernel.fallback, np.zeros(len(is_target), np.int64)
        if fallback.segment_input is not None:
            segments[:] = -1
            has_segment = batch.has_user[fallback.segment_input]
            segments[has_segment] = batch.tables[fallback.segment_input]["segment"]
        lengths = np.append(fallback.lengths, 0)[segments] * is_target
        return compute_offsets(fallback.lengths)[segments], lengths

    def _mark_eligible(self, batch: UserChunk, lists: Lists) -> Array:
        """Return whether the filters let each row's item go to its user."""
        row_filter, is_eligible = self._kernel.row_filter, self._is_allowed[lists.columns["item"]]
        blocked_inputs = [*row_filter.seen_inputs, *row_filter.excluded_pair_inputs]
        if blocked_inputs and lists.row_count:
            is_eligible &= ~lists.mark_pairs_of(batch.get_lists(blocked_inputs))
        if row_filter.allowed_pair_inputs and lists.row_count:
            is_eligible &= lists.mark_pairs_of(batch.get_lists(row_filter.allowed_pair_inputs))
        return is_eligible

    def _find_boosts(self, lists: Lists, pair_boosts: Lists | None) -> tuple[Ints, Floats]:
        """Return the rows whose boost is not 1, and those boosts."""
        if pair_boosts is None:
            rows = np.flatnonzero((self._item_boosts != 1)[lists.columns["item"]])
            return rows, self._item_boosts[lists.columns["item"][rows]]
        rows, boost_rows = match_pairs(lists, pair_boosts)
        boosts = pair_boosts.columns["value"][boost_rows]
        return rows[boosts != 1], boosts[boosts != 1]


def _add_items(
    partition: UserPartition, arrays: Sequence[pa.Array]
) -> tuple[UserPartition, list[Ints]]:
    """Give codes to more items, and return those. The codes are few enough to index arrays."""
    tables, dictionary = list(partition.tables), partition.items.dictionary
    indices = [index for index, table in enumerate(tables) if "item" in table]
    if dictionary is not None:
        items = encode_items([*arrays, dictionary])
        codes = [items.codes[-1][tables[index]["item"]] for index in indices]
    else:
        ids = [*arrays, *(view_as_arrow(tables[index]["item"]) for index in indices)]
        items = encode_items(ids)
        if items.dictionary is None and items.code_count > sum(map(len, ids)):
            items = encode_users(ids)  # which numbers any ids consecutively
        codes = items.codes[len(arrays) :]
    for index, item_codes in zip(indices, codes, strict=True):
        tables[index] = {**tables[index], "item": item_codes}
    return replace(partition, items=items, tables=tables), items.codes[: len(arrays)]


def _append_items(candidates: Lists, fallback: Lists) -> Lists:
    """Append each user's `fallback` items, without those that are candidates already."""
    is_new = np.ones(fallback.row_count, bool)
    is_new[match_pairs(candidates, fallback)[1]] = False
    fallback = fallback.filter_rows(is_new)
    ends = compute_offsets(candidates.lengths[0])[1:][fallback.user_indices]
    columns = {
        "item": np.insert(candidates.columns["item"], ends, fallback.columns["item"]),
        "listed": np.insert(candidates.columns["listed"], ends, 0),
    }
    return Lists(candidates.lengths + fallback.lengths, candidates.item_count, columns)


def _gather_columns(candidates: Lists, users: Ints, ranks: Ints) -> dict[str, Array]:
    """Return the candidates' columns at these ranks, with 0 where a user has no such rank."""
    is_candidate = (ranks > 0) & (ranks <= candidates.lengths[0, users])
    rows = (compute_offsets(candidates.lengths[0])[users] + ranks - 1)[is_candidate]
    columns = {}
    for name, values in candidates.columns.items():
        columns[name] = np.zeros(len(users), values.dtype)
        columns[name][is_candidate] = values[rows]
    return columns
