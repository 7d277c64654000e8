"""All of each user's candidates in blended order, for the rules to select from."""

from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np

from recblend.kernels.formulas import evaluate_formula
from recblend.kernels.fusion import FusionKernel
from recblend.kernels.lists import Lists
from recblend.kernels.partitions import UserPartition
from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
    order_within_runs,
)


@dataclass(frozen=True)
class CandidateKernel(FusionKernel):
    """A blend without the cut to k."""

    #: Whether the items beyond `depth` are candidates too. They get no points.
    keeps_deep_items: bool = False

    @classmethod
    def from_kernel(cls, kernel: FusionKernel, *, keeps_deep_items: bool) -> "CandidateKernel":
        """Return the kernel for the candidates of `kernel`."""
        values = {field.name: getattr(kernel, field.name) for field in fields(FusionKernel)}
        return cls(**values, keeps_deep_items=keeps_deep_items)

    def rank_candidates(self, partition: UserPartition, counts: Counter[str]) -> Lists:
        """Return `item, score, votes, listed` and any columns of `--explain`, as one table.

        `listed` has a bit for each model that lists the item. Removed rows are added to `counts`.
        """
        parts = []
        for _, lists, broken in self.row_filter.iterate_lists(partition, self.list_inputs):
            counts.update({rule: int(n[: self.model_count].sum()) for rule, n in broken.items()})
            parts.append(self._rank_chunk(lists))
        columns = {n: np.concatenate([part.columns[n] for part in parts]) for n in parts[0].columns}
        return Lists(np.hstack([part.lengths for part in parts]), parts[0].item_count, columns)

    def _rank_chunk(self, lists: Lists) -> Lists:
        models, active_count = np.arange(len(self.list_inputs)), len(self.weights)
        rank_offsets = np.zeros(len(models), np.int64)
        if self.depth and self.keeps_deep_items:
            models = np.append(models[:active_count], models)
            rank_offsets = np.where(np.arange(len(models)) // active_count == 1, self.depth, 0)
            # Repeats are rare, and the search for them would cost another sort.
            ranked = _split_at_depth(lists.sort_rows(), active_count, self.depth)
            listed = _sum_model_bits(ranked, models)
            bit_count = sum(np.count_nonzero(listed & (1 << model)) for model in set(models))
            if bit_count < ranked.row_count:
                ranked = _split_at_depth(lists.rank_items(None), active_count, self.depth)
                listed = _sum_model_bits(ranked, models)
        else:
            depths = np.full(len(models), lists.row_count)
            depths[: self.model_count] = self.depth or lists.row_count
            ranked = lists.rank_items(depths)
            listed = _sum_model_bits(ranked, models)
        return self._score_items(ranked, models, rank_offsets, listed)

    def _score_items(self, lists: Lists, models: Ints, rank_offsets: Ints, listed: Ints) -> Lists:
        """Table t of `lists` holds the rows of `models[t]` that follow rank `rank_offsets[t]`."""
        pairs, lengths = lists.pairs, lists.count_pairs_by_user()
        items = replace(self, list_inputs=models.tolist())._aggregate_items(lists)
        scores = self._round_values(evaluate_formula(self.combiner, items), items)
        scores = np.where(items["votes"] > 0, scores, -np.inf)
        order = _order_by_score(scores, pairs.first_rows, lengths)
        columns: dict[str, Array] = {
            "item": lists.columns["item"][pairs.first_rows],
            "score": scores,
            "votes": items["votes"].astype(np.int8),
            "listed": listed,
        }
        for model in range(self.model_count) if self.explain else ():
            tables = lists.table_indices
            ranks = np.where(models[tables] == model, lists.ranks + rank_offsets[tables], 0)
            columns[f"model_rank{model}"] = pairs.sum_values(ranks).astype(np.int32)
            has_points = (tables == model) & (model < len(self.weights))
            points = pairs.sum_values(np.where(has_points, items["weight"] * items["points"], 0))
            columns[f"model_points{model}"] = self._round_values(points, items)
        columns = {name: values[order] for name, values in columns.items()}
        return Lists(lengths[None], lists.item_count, columns)


def _sum_model_bits(lists: Lists, models: Ints) -> Ints:
    """Return each pair's sum of 2 ** model. A repeat leaves it with fewer bits than rows."""
    return lists.pairs.sum_values(np.repeat(2.0**models, lists.lengths.sum(1))).astype(np.int64)


def _split_at_depth(lists: Lists, table_count: int, depth: int) -> Lists:
    """Move the rows beyond `depth` of the first tables into new tables right after those."""
    starts = compute_offsets(lists.lengths.ravel())[:-1].reshape(lists.lengths.shape)
    heads = np.zeros_like(lists.lengths)
    heads[:table_count] = np.minimum(lists.lengths[:table_count], depth)
    lengths = np.vstack([heads[:table_count], lists.lengths - heads])
    starts = np.vstack([starts[:table_count], starts + heads])
    rows = concatenate_ranges(starts.ravel(), lengths.ravel())
    return Lists(
        lengths, lists.item_count, {n: values[rows] for n, values in lists.columns.items()}
    )


def _order_by_score(scores: Floats, tie_breakers: Ints, lengths: Ints) -> Ints:
    """Return the order by user, then by descending score, then by the distinct `tie_breakers`."""
    users, tie_count = expand_run_indices(lengths), int(tie_breakers.max(initial=0)) + 1
    tie_bits = tie_count.bit_length()
    score_bits = 62 - tie_bits - len(lengths).bit_length()
    # One sort of plain integers, which hold the scores' leading bits, orders nearly every list.
    bits = scores.view(np.int64)
    descending = ~(bits ^ ((bits >> 63) & (2**63 - 1))) >> (64 - score_bits)
    keys = (((users << score_bits) + descending) << tie_bits) | tie_breakers
    keys.sort()
    indices = np.empty(tie_count, np.int64)
    indices[tie_breakers] = np.arange(len(scores))
    order = indices[keys & ((1 << tie_bits) - 1)]
    ordered_scores = scores[order]
    rises = np.flatnonzero(ordered_scores[1:] > ordered_scores[:-1])
    unordered = np.flatnonzero(np.bincount(users[rises[users[rises] == users[rises + 1]]]))
    if len(unordered):
        rows = concatenate_ranges(compute_offsets(lengths)[unordered], lengths[unordered])
        order[rows] = rows[order_within_runs(users[rows], -scores[rows], tie_breakers[rows])]
    return order
