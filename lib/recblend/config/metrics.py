"""Every metric at a cut-off `{k}`."""

from dataclasses import dataclass

DISCOUNT = "1 / log2(rank + 1)"


@dataclass(frozen=True)
class AccuracyMetric:
    """For one user: the hits among the first k ranks, each worth something, over a divisor.

    A hit has a `rank` and a `gain`, and is the user's `nth`. The user has `relevant` items, and
    `ideal{k}` is the best DCG that k ranks can reach.
    """

    hit_value: str
    divisor: str = "1"


ACCURACY = {
    "recall": AccuracyMetric("1", "relevant"),
    "precision": AccuracyMetric("1", "{k}"),
    "ndcg": AccuracyMetric(f"gain * {DISCOUNT}", "ideal{k}"),
    "map": AccuracyMetric("nth / rank", "relevant"),
    "mrr": AccuracyMetric("if(nth = 1, 1 / rank, 0)"),
    "hit_rate": AccuracyMetric("if(nth = 1, 1, 0)"),
    "recall_capped": AccuracyMetric("1", "least(relevant, {k})"),
    "map_capped": AccuracyMetric("nth / rank", "least(relevant, {k})"),
}
DEFAULT_METRICS = ("recall", "precision", "ndcg", "map", "mrr", "hit_rate")

#: Aggregates over one user's first k items. `item_user_count` of the history's `history_user_count`
#: users have the item, and `alike` items before it in the list have its value in the catalog.
FROM_HISTORY = {
    "novelty": "avg(log2(history_user_count / greatest(item_user_count, 1)))",
    "popularity": "avg(item_user_count)",
}
FROM_CATALOG = {
    "diversity": "if(count(*) > 1, 1 - sum(alike) / (count(*) * (count(*) - 1) / 2), 0)",
}

#: Aggregates over all known items, of which there are `items`. Each is in the first k places of
#: `picks` lists, and is the `nth` in ascending order of that.
OVER_ITEMS = {
    "coverage": "count_if(picks > 0) / max(items)",
    "gini": "sum((2e0 * nth - items - 1) * picks) / greatest(sum(picks), 1) / max(items)",
}

METRICS = (*ACCURACY, *FROM_HISTORY, *FROM_CATALOG, *OVER_ITEMS)
