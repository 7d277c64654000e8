"""The SQL plan, which defines a blend: ranked lists, points, their combination, and the top k."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.methods import CONTEXT
from recblend.fusion import points
from recblend.fusion.blend import DIGITS, Blend, round_value
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.ranking import lists
from recblend.ranking.history import History
from recblend.ranking.rules import filter_users

#: The score that marks a user whose list the quick form may have got wrong.
_NEEDS_FULL_FORM = "cast('inf' as double)"
#: The statistics that only `lists.add_statistics` gives.
_SCALED_COLUMNS = "x", "low", "high", "mean", "sd"


@dataclass(frozen=True)
class SqlPlan:
    """One blend as window functions partitioned by user."""

    blend: Blend
    history: History | None = None
    #: The rows of `Rules.select_fallback_items`, if the fallback has no user column.
    fallback_items: Relation | None = None
    #: `user, item, correction`, for a method that reranks.
    corrections: PartitionByUser | None = None
    #: The quick form assumes that no list repeats an item or has nearly equal scores, which saves
    #: an aggregate and a window. It gives the users for whom that is false a score that says so.
    is_quick: bool = False
    #: The only users to blend, if not all.
    users: PartitionByUser | None = None

    def select_top(self) -> Relation:
        """Return `blend.columns`, and `listed` with a bit for each model that lists the item.

        For the rule step, the rows are all candidates, without the columns that it adds.
        """
        blend, rules = self.blend, self.blend.rules
        items = self._add_score(self._combine_points(self._add_points(self.select_ranked())))
        # The items that a reranker has not scored follow in the order of their points.
        unscored = "if(score is null, total, 0) desc nulls last, " if self.corrections else ""
        order = f"score desc nulls last, {unscored}first_bit, first_key"
        order += f", {lists.build_item_order(blend.models[0])}"
        extra_columns = [*blend.explain_columns, "listed"]
        if rules.max_per_segment:
            items = rules.apply_cap(items, order)
            extra_columns += [
                "uncapped_rank",
                "if(uncapped_rank > rank, 'max-per', null) as rule",
                "if(votes > 0, cast(uncapped_rank as int), null) as rank_before_rules",
            ]
        cut = "true" if blend.needs_rule_step else f"rank <= {blend.options.k}"
        return build_query(
            f"""select user, item, cast(rank as int) as rank, coalesce(score, 0) as score,
                cast(votes as int) as votes, {", ".join(extra_columns)}
            from (select *, row_number() over (partition by user order by {order}) as rank
                from $items)
            where {cut}""",
            items=items,
        )

    def select_ranked(self) -> Relation:
        """Return the lists, cut to depth. Rows that are `deep` lie beyond it, and can only fill."""
        blend, rows = self.blend, self._eligible_rows
        options, depth = blend.options, blend.depth
        rows = rows if self.users is None else filter_users(rows, self.users)
        rows = rows if self.is_quick else lists.drop_repeats(rows)
        is_deep = f"rank > {depth} and model < {len(blend.models)}" if depth else "false"
        if blend.keeps_deep_items:
            rows = lists.add_ranks(rows, blend.models[0])
            rows = build_query(f"select *, {is_deep} as deep from $rows", rows=rows)
            return self._add_list_statistics(rows, "user, model, deep")
        if blend.rules.fallback:  # which no depth cuts
            rows = lists.add_ranks(rows, blend.models[0])
            rows = build_query(f"select * from $rows where not ({is_deep})", rows=rows)
        elif depth or options.explain or not blend.method.ignores_ranks:
            rows = lists.cut_to_depth(rows, blend.models, depth)
        rows = self._add_list_statistics(rows, "user, model")
        return build_query("select *, false as deep from $rows", rows=rows)

    @cached_property
    def _eligible_rows(self) -> Relation:
        models, rules, fallback = self.blend.models, self.blend.rules, self.blend.rules.fallback
        tables = [*models, fallback] if fallback and fallback.has_column("user") else models
        rows = lists.union_models(tables)
        if rules.users or len(tables) > len(models):
            rows = filter_users(rows, rules.select_target_users(models))
        rows = rules.filter_eligible(rows)
        if self.fallback_items is None:
            return rows
        fallback_rows = build_query(
            f"select user, {len(models)} as model, item, key, 0 - key as score from $rows",
            rows=rules.select_fallback_rows(self.fallback_items, models),
        )
        return union_all([rows, fallback_rows])

    @property
    def _has_quick_z(self) -> bool:
        method = self.blend.method
        return (
            self.is_quick and method.uses_columns("z") and not method.uses_columns(*_SCALED_COLUMNS)
        )

    def _add_list_statistics(self, rows: Relation, list_columns: str) -> Relation:
        """Add what the method needs to know about each whole list."""
        method = self.blend.method
        if self._has_quick_z:
            return lists.add_quick_z(rows, list_columns)
        if method.uses_columns("z", *_SCALED_COLUMNS):
            return lists.add_statistics(rows, list_columns)
        if method.uses_columns("n") or method.unlisted_points:
            return lists.add_length(rows, list_columns)
        return rows

    def _add_points(self, rows: Relation) -> Relation:
        """Add `weight` and `points`, null where a row only fills, and a `slot` to break ties."""
        blend, active_count = self.blend, len(self.blend.weights)
        has_vote = f"model < {active_count} and not deep"
        weights = [sql.format_double(weight) for weight in blend.weights]
        weight = sql.select_by_index("model", weights) if len(set(weights)) > 1 else weights[0]
        rows = build_query(
            f"""select *, if({has_vote}, {weight}, null) as weight,
                if({has_vote}, model, {active_count} + model) as slot from $rows""",
            rows=rows,
        )
        names = [model.name for model in blend.active_models]
        return points.add_points(rows, blend.method, blend.options, names, blend.weights)

    def _combine_points(self, rows: Relation) -> Relation:
        """Return one row for each user and item, with its `total` and what else ranks it."""
        blend, active_count = self.blend, len(self.blend.weights)
        aggregates = [f"{blend.combiner} as total"]
        if not blend.combiner:
            aggregates = [
                f"max(if(slot = {m}, rank, null)) as active_rank{m}" for m in range(active_count)
            ]
        for m in range(len(blend.models)) if blend.options.explain else ():
            aggregates += [
                f"cast(max(if(model = {m}, rank, null)) as int) as model_rank{m}",
                f"coalesce(max(if(model = {m}, weight * points, null)), 0) as model_points{m}",
            ]
        # In the quick form, a row that sets no bit of its own marks its user for the full form.
        sets_no_bit = "slot is null or narrow" if self._has_quick_z else "slot is null"
        bit = f"shiftleft({sql.format_bigint(1)}, model)"
        listed = f"bit_or(if({sets_no_bit}, 0, {bit}))"
        voting = f"{listed} & {2**active_count - 1}"
        if blend.keeps_deep_items:  # a model then also lists items too deep for its vote
            voting = f"bit_or(if(slot < {active_count}, {bit}, 0))"
        items = build_query(
            f"""select user, item, {", ".join(aggregates)}, sum(abs(weight * points)) as magnitude,
                {listed} as listed, {voting} as voting, min_by(key, slot) as first_key,
                count(*) as row_count
            from $rows group by user, item""",
            rows=rows,
        )
        items = build_query(
            """select *, bit_count(voting) as votes,
                if(voting > 0, voting & -voting, listed & -listed) as first_bit from $items""",
            items=items,
        )
        return (
            items
            if blend.combiner
            else points.add_pairwise_comparisons(items, blend.weights, DIGITS)
        )

    def _add_score(self, items: Relation) -> Relation:
        """Add the rounded `score`, which is null for an item that only fills."""
        blend = self.blend
        context = blend.options.context if blend.method.has_context else {}
        terms = (
            f"{sql.format_double(factor)} * {CONTEXT[name]}" for name, factor in context.items()
        )
        score = blend.round_points(" + ".join(["total", *terms])) if blend.combiner else "total + 0"
        items = self.history.join_counts(items) if self.history else items
        if self.corrections:
            items = build_query(
                """select a.*, correction
                from $items a left join $corrections b on a.user = b.user and a.item = b.item""",
                items=items,
                corrections=self.corrections,
            )
            score = round_value("ln(total) + correction", sql.format_double(10.0**DIGITS))
        score = f"if(votes > 0, {score}, null)"
        if self.is_quick:
            score = f"if(row_count > bit_count(listed), {_NEEDS_FULL_FORM}, {score})"
        columns = ["user, item, total, votes, first_bit, first_key, listed", f"{score} as score"]
        for name in blend.explain_columns:  # unrounded, points would show the order of summation
            columns.append(f"{blend.round_points(name)} as {name}" if "points" in name else name)
        return build_query(f"select {', '.join(columns)} from $items", items=items)


def materialize_top(executor: Executor, plan: SqlPlan) -> Relation:
    """Run the quick form for all users, and the full form for those that it marks."""
    blend = plan.blend
    # Where ranks overrule scores, a repeat that the cut to depth hides can have the higher score.
    hides_repeats = blend.method.needs_scores and not all(m.key_is_score for m in blend.models)
    if not blend.combiner or blend.method.unlisted_points or (hides_repeats and blend.depth):
        return executor.materialize_by_user(plan.select_top())
    top = executor.materialize_by_user(replace(plan, is_quick=True).select_top())
    users = build_query(
        f"select user from $top where rank = 1 and score = {_NEEDS_FULL_FORM}", top=top
    )
    count = executor.collect_row(build_query("select count(*) as n from $users", users=users))["n"]
    if not count:
        return top
    correct_rows = build_query(
        "select a.* from $top a anti join $users b on a.user = b.user", top=top, users=users
    )
    full_form = replace(plan, users=PartitionByUser(users, count)).select_top()
    return union_all([correct_rows, executor.materialize_by_user(full_form)])


def count_picks(executor: Executor, blend: Blend, top: Relation) -> Counter[str]:
    """Return the counts of the summary, under the names that the vectorized plan gives them."""
    conditions = {"rows": "true", "users": "rank = 1", "full": f"rank = {blend.options.k}"}
    conditions |= {f"votes{n}": f"votes = {n}" for n in range(len(blend.models) + 1)}
    conditions |= {f"listed{m}": f"(listed & {1 << m}) <> 0" for m in range(len(blend.models))}
    aggregates = (f"count(if({test}, 1, null)) as n_{name}" for name, test in conditions.items())
    row = executor.collect_row(build_query(f"select {', '.join(aggregates)} from $top", top=top))
    counts = Counter({name.removeprefix("n_"): count for name, count in row.items()})
    if blend.rules.max_per_segment:
        rejected = build_query(
            """select coalesce(sum(n), 0) as n
            from (select max(uncapped_rank - rank) as n from $top group by user)""",
            top=top,
        )
        counts["max-per"] = int(executor.collect_row(rejected)["n"])
    return counts


def count_removed_rows(executor: Executor, blend: Blend) -> Counter[str]:
    """Return how many of the models' rows each filter removes."""
    removed = blend.rules.count_removed_rows(blend.models)
    return Counter({rule: int(executor.collect_row(n)["n"]) for rule, n in removed.items()})
