"""How far lists agree, and what each model finds alone."""

from collections.abc import Sequence
from typing import Any, TypedDict

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.context import Plan
from recblend.evaluation.top_lists import materialize_top_lists
from recblend.plan import Relation, build_query, union_all
from recblend.ranking import truth
from recblend.tables.table import Table

NEAR_DUPLICATE = 0.7


class Change(TypedDict):
    """How new lists differ from earlier ones."""

    overlap: float
    shared_users: int
    users_gained: int
    users_lost: int
    distinct_items: int
    distinct_items_before: int


class Agreement(TypedDict):
    """How far some models' lists agree. Overlaps are by pair of models."""

    depth: int
    overlap: dict[str, dict[str, float]]
    rank_biased_overlap: dict[str, dict[str, float]]
    items_by_models: dict[str, int]
    near_duplicates: list[list[str]]


class Hits(TypedDict, total=False):
    """What each model finds of the truth."""

    hits: dict[str, int]
    unique_hits: dict[str, int]
    recall: dict[str, float]
    recall_ceiling: float


def _sum_over_users(
    executor: Executor, rows: Relation, by: str, sums: dict[str, str]
) -> list[dict[str, Any]]:
    """Sums over all users. Each partition of users adds up its own first."""
    parts = ", ".join(f"sum(cast({value} as double)) as {name}" for name, value in sums.items())
    partial_sums = executor.materialize_by_user(
        build_query(f"select {by}, {parts} from $rows group by {by}", rows=rows)
    )
    whole = ", ".join(f"sum({name}) as {name}" for name in sums)
    return executor.collect_rows(
        build_query(f"select {by}, {whole} from $rows group by {by}", rows=partial_sums)
    )


def compare_model_pairs(
    executor: Executor, top: Relation, depth: int, persistence: float
) -> dict[tuple[int, int], tuple[int, float, float]]:
    """For each pair of models: the users that both list, and their plain and biased overlap."""
    # Extrapolated RBO is a sum over shared items: one that both lists have reached by rank d
    # adds to the agreement at every depth from d on.
    p, tail_sums = persistence, [persistence**depth / depth]
    for d in range(depth, 0, -1):
        tail_sums.append(tail_sums[-1] + (1 - p) * p ** (d - 1) / d)
    rank_values, best = tail_sums[:0:-1], [0.0]
    for value in rank_values:
        best.append(best[-1] + value)

    def look_up(values: Sequence[float], rank: str) -> str:
        array = sql.build_array(map(sql.format_double, values))
        return f"try_element_at({array}, cast({rank} as int))"

    reached, longer = "greatest(a.rank, b.rank)", "greatest(a.n, b.n)"
    pair = "a.model as one, b.model as other"
    shared = build_query(
        f"""select {pair}, 0 as users, 1 / {longer} as overlap,
            {look_up(rank_values, reached)} / {look_up(best[1:], longer)} as biased
        from $top a join $top b on a.user = b.user and a.item = b.item and a.model < b.model""",
        top=top,
    )
    both = build_query(
        f"""select {pair}, 1, 0, 0
        from $lists a join $lists b on a.user = b.user and a.model < b.model""",
        lists=build_query("select user, model from $top where rank = 1", top=top),
    )
    sums = {name: name for name in ("users", "overlap", "biased")}
    return {
        (row["one"], row["other"]): (
            int(row["users"]),
            round(row["overlap"] / row["users"], 12),
            round(row["biased"] / row["users"], 12),
        )
        for row in _sum_over_users(executor, union_all([shared, both]), "one, other", sums)
    }


def summarize_agreement(
    executor: Executor, top: Relation, names: Sequence[str], depth: int, persistence: float = 0.9
) -> Agreement:
    """Each pair's overlap, and the number of items that one, two or more models list."""
    plain = {a: {b: float(a == b) for b in names} for a in names}
    biased, near_duplicates = {a: dict(row) for a, row in plain.items()}, []
    for (a, b), (_, overlap, rank_biased) in sorted(
        compare_model_pairs(executor, top, depth, persistence).items()
    ):
        one, other = names[a], names[b]
        plain[one][other] = plain[other][one] = overlap
        biased[one][other] = biased[other][one] = rank_biased
        if overlap >= NEAR_DUPLICATE:
            near_duplicates.append([one, other])
    items = build_query("select count(*) as votes from $top group by user, item", top=top)
    counts = {
        row["votes"]: int(row["items"])
        for row in _sum_over_users(executor, items, "votes", {"items": "1"})
    }
    return {
        "depth": depth,
        "overlap": plain,
        "rank_biased_overlap": biased,
        "items_by_models": {str(n): counts.get(n, 0) for n in range(len(names), 0, -1)},
        "near_duplicates": near_duplicates,
    }


def summarize_hits(
    executor: Executor, top: Relation, names: Sequence[str], truth_table: Table
) -> Hits:
    """Each model's hits, those that it finds alone, and the recall of all lists together."""
    pairs = truth.select_gains(truth_table)
    rows = build_query(
        """select model, relevant, count(*) over (partition by a.user, item) as votes
        from $rows a join $users b on a.user = b.user where gain > 0""",
        rows=truth.add_gain(top, pairs),
        users=truth.aggregate_users(pairs),
    )
    sums = {"hits": "1", "alone": "if(votes = 1, 1, 0)", "recall": "1 / relevant"}
    results = _sum_over_users(executor, rows, "model", sums | {"ceiling": "1 / relevant / votes"})

    def get_by_name(column: str) -> dict[str, float]:
        return dict.fromkeys(names, 0.0) | {names[row["model"]]: row[column] for row in results}

    return {
        "hits": {name: int(count) for name, count in get_by_name("hits").items()},
        "unique_hits": {name: int(count) for name, count in get_by_name("alone").items()},
        "recall": {
            name: total / truth_table.user_count for name, total in get_by_name("recall").items()
        },
        "recall_ceiling": sum(get_by_name("ceiling").values()) / truth_table.user_count,
    }


def summarize_change(
    executor: Executor, now: Table, before: Table, k: int, plan: Plan = "sql"
) -> Change:
    """How new lists differ from earlier ones."""
    top = materialize_top_lists(executor, [now, before], (), k, plan)
    shared, overlap, _ = compare_model_pairs(executor, top, k, 0.9).get((0, 1), (0, 0.0, 0.0))
    counts = build_query(
        """select model, count(if(rank = 1, 1, null)) as users, count(distinct item) as items
        from $top group by model""",
        top=top.source,
    )
    results = {row["model"]: row for row in executor.collect_rows(counts)}
    new, old = (results.get(model, {"users": 0, "items": 0}) for model in (0, 1))
    return {
        "overlap": overlap,
        "shared_users": shared,
        "users_gained": new["users"] - shared,
        "users_lost": old["users"] - shared,
        "distinct_items": new["items"],
        "distinct_items_before": old["items"],
    }
