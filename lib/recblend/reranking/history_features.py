"""Features from the history's events: of the pair, the item and the user.

Each mapping gives a feature's SQL over the columns of `join_history` and `select_affinities`.
"""

from recblend import sql
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.retrieval import covisitation
from recblend.retrieval.covisitation import AFFINITIES
from recblend.retrieval.events import EventLog

AFFINITY_COLUMNS = (*AFFINITIES, *(f"{name}_ratio" for name in AFFINITIES))
#: The only features of this module that trees of blend-version 2 know.
AGE_FEATURES = {
    "recent_5": "(count_5 + 0.25e0) / (nullif(item_timed_count, 0) + 5)",
    "recent_20": "(count_20 + 1e0) / (nullif(item_timed_count, 0) + 5)",
    "last_age": "last_age",
    "first_age": "first_age",
}
_REPEAT_FEATURES = {
    "item_repeat_rate": "(item_event_count - item_user_count) / (item_event_count + 10e0)",
    "user_repeat_rate": "user_repeat_rate",
}
_TIMED_FEATURES = {
    "trend_short": "share_short",
    "trend_medium": "share_medium",
    "trend_long": "share_long",
    "trend_short_ratio": "share_short / share_long",
    "trend_medium_ratio": "share_medium / share_all",
    "user_last_age": "user_last_age",
    "user_visits": "user_visits",
    **{name: f"coalesce({name}, 0)" for name in AFFINITY_COLUMNS},
}
_PAIR_FEATURES = {"pair_count": "coalesce(pair_count, 0)"}
_TIMED_PAIR_FEATURES = {
    "pair_last_age": "pair_last_age",
    "pair_first_age": "pair_first_age",
    "pair_decayed": "coalesce(pair_decayed, 0)",
    "pair_later_visits": "later_visits",
    "pair_visit_rate": "coalesce(pair_visits / cast(user_visits as double), 0)",
}
#: The names of the features that need a log with times.
TIME_FEATURE_NAMES = frozenset([*AGE_FEATURES, *_TIMED_FEATURES, *_TIMED_PAIR_FEATURES])
FEATURE_NAMES = frozenset([*TIME_FEATURE_NAMES, *_REPEAT_FEATURES, *_PAIR_FEATURES])

_PAIR_COLUMNS = (
    *("pair_count", "pair_last_age", "pair_first_age", "pair_decayed"),
    *("later_visits", "pair_visits"),
)
_ITEM_COLUMNS = (
    *("item_event_count", "item_timed_count", "count_5", "count_20", "last_age", "first_age"),
    *("share_short", "share_medium", "share_long", "share_all"),
)
_USER_COLUMNS = ("user_last_age", "user_visits", "user_repeat_rate")


def list_history_features(*, has_times: bool, has_pairs: bool) -> dict[str, str]:
    """Return the features beside AGE_FEATURES. `has_pairs`: a candidate can be in the history."""
    features = _REPEAT_FEATURES | (_TIMED_FEATURES if has_times else {})
    if has_pairs:
        features |= _PAIR_FEATURES | (_TIMED_PAIR_FEATURES if has_times else {})
    return features


def join_history(rows: Relation, log: EventLog, expressions: str) -> Relation:
    """Add the columns of the item, the user and the pair that `expressions` use."""
    if sql.uses_columns(expressions, *_ITEM_COLUMNS):
        rows = join_columns(rows, log.items, ["item"], *_ITEM_COLUMNS)
    if sql.uses_columns(expressions, *_USER_COLUMNS):
        rows = join_columns(rows, log.select_users(), ["user"], *_USER_COLUMNS)
    if sql.uses_columns(expressions, *_PAIR_COLUMNS):
        rows = join_columns(rows, log.pairs, ["user", "item"], *_PAIR_COLUMNS)
    return rows


def select_affinities(log: EventLog, candidates: PartitionByUser) -> Relation:
    """Return a per-user plan of `user, item, affinity_rank` and the AFFINITY_COLUMNS."""
    ratios = (
        f"{sql.divide_or_zero(name, f'max({name}) over (partition by user)')} as {name}_ratio"
        for name in AFFINITIES
    )
    order = f"partition by user order by affinity_recent desc, {log.item_order}"
    return build_query(
        f"select *, {', '.join(ratios)}, row_number() over ({order}) as affinity_rank from $rows",
        rows=covisitation.select_affinities(log.pairs, log.neighbors, AFFINITIES, candidates),
    )


def select_repeat_ranks(log: EventLog) -> Relation:
    """Return a per-user plan of `user, item, repeat_rank`, the rank by the decayed count."""
    order = "partition by user order by pair_decayed desc, recency_rank"
    return build_query(
        f"select user, item, row_number() over ({order}) as repeat_rank from $pairs",
        pairs=log.pairs,
    )


def join_columns(rows: Relation, other: Relation, keys: list[str], *columns: str) -> Relation:
    """Add `columns` of `other` to `rows`, with a left join on `keys`."""
    condition = " and ".join(f"a.{key} = b.{key}" for key in keys)
    return build_query(
        f"select a.*, {', '.join(columns)} from $rows a left join $other b on {condition}",
        rows=rows,
        other=other,
    )
