"""The checks that concern a blend's tables together."""

from collections.abc import Sequence

from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.context import RunContext
from recblend.errors import InputError
from recblend.fusion import rule_checks
from recblend.fusion.blend import Blend
from recblend.fusion.sql_plan import SqlPlan
from recblend.plan import Relation, build_query
from recblend.ranking.rules import Rules
from recblend.ranking.truth import validate_history, validate_seen
from recblend.tables.table import Table, union_tables
from recblend.tables.validation import ValidatedTables


def validate_blend(context: RunContext, blend: Blend, tables: ValidatedTables) -> dict[str, int]:
    """Refuse tables that do not fit together. Return how much of the truth the logs hold."""
    executor, models, options = context.executor, blend.models, blend.options
    with_users = [*models, *tables["fallback"], *tables["users"]]
    tables.require_shared(with_users, models, ["user"])
    tables.require_shared(blend.active_models, blend.active_models, ["item"])
    tables.require_shared(tables["truth"], models)
    tables.require_shared(tables["catalog"], models, ["item"])
    tables.require_shared(tables["catalog"], with_users, ["user"])
    tables.require_shared(tables["seen"] + tables["history"], with_users)
    tables.require_shared(tables["exclude"], with_users + tables["catalog"])
    # A pinned item need not be in any model's list.
    tables.require_shared(tables["pin"], with_users, ["user"])
    tables.require_shared(tables["boost"], with_users + tables["catalog"])
    if blend.method.refuses_negative_scores:
        validate_nonnegative_scores(executor, blend.active_models, SqlPlan(blend).select_ranked())
    if not blend.combiner:
        _validate_candidate_count(executor, blend)
    truth_counts = validate_seen(executor, tables)
    has_history_features = blend.method.reranks and options.history_pairs
    if blend.uses_history_counts or has_history_features or options.retrieve:
        truth_counts |= validate_history(executor, tables, options.max_truth_in_history)
    return truth_counts


def validate_nonnegative_scores(
    executor: Executor, models: Sequence[Table], ranked: Relation
) -> None:
    """Refuse negative scores, for a method that divides by the highest score."""
    anywhere = build_query(
        "select 1 from $rows where score < 0 limit 1", rows=union_tables(models, "score")
    )
    used = build_query(
        f"select model, user from $ranked where score < 0 and model < {len(models)} limit 1",
        ranked=ranked,
    )
    for row in executor.collect_rows(anywhere) and executor.collect_rows(used):
        raise InputError(
            f"{models[row['model']].name} has negative scores (user {row['user']}), which make no "
            "sense as fractions of the highest. Use --method min-max or zscore."
        )


def validate_rules(executor: Executor, blend: Blend) -> None:
    """Refuse rules that cannot be applied. Their tables need not be validated yet."""
    if blend.pins:
        rule_checks.validate_pins(executor, blend.pins)
    if blend.boosts:
        rule_checks.validate_boosts(executor, blend.boosts)
    _validate_fallback_segments(executor, blend.rules)


def _validate_fallback_segments(executor: Executor, rules: Rules) -> None:
    """A fallback by segment needs one segment for each user, and some of them in common."""
    fallback, users = rules.fallback, rules.users
    if fallback is None or not rules.has_segment_fallback:
        return
    remedy = "If the fallback is the same for all users, pass --columns fallback.segment=_."
    if users is None or not users.has_column("segment"):
        raise InputError(
            f"{fallback.name} has the segment column '{fallback.names['segment']}', so it needs "
            f"--users with each user's segment (--columns users.segment=NAME). {remedy}"
        )
    ambiguous_users = build_query(
        "select user from $rows group by user having count(*) > 1 order by user limit 1",
        rows=users.select("distinct user, segment"),
    )
    for row in executor.collect_rows(ambiguous_users):
        raise InputError(
            f"{users.name} gives user {row['user']} several values of "
            f"'{users.names['segment']}'. Keep one row for each user."
        )
    shared_segments = build_query(
        "select segment from $users intersect select segment from $fallback limit 1",
        users=users.rows,
        fallback=fallback.rows,
    )
    if not executor.collect_rows(shared_segments):
        raise InputError(
            f"{fallback.name} shares no value of '{fallback.names['segment']}' with "
            f"{users.name}. {remedy}"
        )


def _validate_candidate_count(executor: Executor, blend: Blend) -> None:
    """Refuse too many items for a method that compares every pair of a user's items."""
    limit = limits.COPELAND_CANDIDATES
    if sum(min(model.max_list_length, blend.depth or limit) for model in blend.models) <= limit:
        return
    users = build_query(
        f"""select user from $ranked where not deep and model < {len(blend.models)}
        group by user having count(distinct item) > {limit} limit 1""",
        ranked=SqlPlan(blend).select_ranked(),
    )
    for row in executor.collect_rows(users):
        raise InputError(
            f"{blend.options.method} takes up to {limit:,} items for a user, and user "
            f"{row['user']} has more. Use a smaller --depth."
        )
