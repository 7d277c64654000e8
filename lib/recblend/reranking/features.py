"""Each user's candidate items, with the features that a reranker learns from.

Item-side features rank a user among all users who are offered the item, which tells a real match
from an item that is offered to everyone. They are divided by the number of users, so that they
hold when that number changes. docs/candidates.md defines every column.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.methods import STARTING_POINTS
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.ranking import lists
from recblend.ranking.history import History
from recblend.ranking.rules import filter_users
from recblend.reranking import history_features, table_features
from recblend.reranking.history_features import AFFINITY_COLUMNS, join_columns
from recblend.reranking.table_features import TableFeature
from recblend.retrieval.events import EventLog
from recblend.tables.features import FeatureTable
from recblend.tables.table import Table

#: Stands for the score, and what follows from it, of a model that has none.
ABSENT = "cast(null as double)"
_MODEL_COLUMNS = ("rank", "score", "z", "by_score", "by_z")


@dataclass(frozen=True)
class FeatureSources:
    """The inputs of the features, beside the models' lists."""

    history: History | None = None
    #: The same history's events.
    log: EventLog | None = None
    feature_tables: Sequence[FeatureTable] = ()
    #: Whether the history's times are read.
    uses_times: bool = True
    #: Whether the features of a pair's own events are computed. They are empty under `--seen`.
    has_pair_features: bool = True
    #: Whether the features are only those that blend-version 2 defines.
    is_version_2: bool = False
    #: The pair count of the history that the trees were tuned with, if that was another one.
    tuned_pair_count: int | None = None
    #: The values of each categorical feature, if they are not to be taken from `feature_tables`.
    categories: Mapping[str, Sequence[str]] | None = None


def _round_to_grid(value: str) -> str:
    """Round to a multiple of 2**-24, so that the engines' rounding errors break no tie."""
    return f"floor(({value}) * {2**24} + 0.5e0) / {sql.format_double(2**24)}"


def _build_midrank(partition: str, order: str) -> str:
    """Return SQL for the number of rows ahead, plus half of those that tie, this row included."""
    window = f"partition by {partition} order by {order}"
    frame = "range between unbounded preceding and current row"
    return f"(rank() over ({window}) - 1 + count(*) over ({window} {frame})) / 2e0"


@dataclass(frozen=True, eq=False)
class Candidates:
    """The items among the first `depth` of any list in `rows`, which `lists.union_models` gives.

    With `k`, only a shortlist is kept: the best by the blend, by affinity and as repeats, and each
    model's first k. `scored` says which models' scores become features. Each property is computed
    when it is first read.
    """

    executor: Executor
    models: Sequence[Table]
    rows: Relation
    sources: FeatureSources
    _: KW_ONLY
    scored: Sequence[bool]
    depth: int | None
    k: int | None = None

    @property
    def user_count(self) -> int:
        """The number of users with a candidate."""
        return self._counts[0]

    @property
    def row_count(self) -> int:
        """The number of candidates."""
        return self._counts[1]

    @property
    def shortlist(self) -> PartitionByUser:
        """The candidates' `user, item`, without features."""
        rows = build_query("select user, item from $pairs where is_shortlisted", pairs=self._pairs)
        return PartitionByUser(rows, self.row_count)

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each feature's SQL over `select_rows`, by name. Categories are text."""
        names = [*self._built_in_features, *(feature.name for feature in self._table_features)]
        table_features.validate_unique_names(names)
        return self._built_in_features | {f.name: f.expression for f in self._table_features}

    @cached_property
    def features(self) -> dict[str, str]:
        """As `columns`, but a category is its index in `categories`."""
        return self.columns | {
            name: table_features.encode_categories(self.columns[name], values)
            for name, values in self.categories.items()
        }

    @property
    def text_features(self) -> list[str]:
        """The names of the categorical features."""
        return [feature.name for feature in self._table_features if feature.is_category]

    @cached_property
    def categories(self) -> dict[str, list[str]]:
        """The values that trees tell apart, for each categorical feature."""
        if (stored := self.sources.categories) is not None:
            return {name: list(stored.get(name, ())) for name in self.text_features}
        return {
            feature.name: table_features.collect_categories(self.executor, feature)
            for feature in self._table_features
            if feature.is_category
        }

    def select_rows(
        self, only: PartitionByUser | None = None, names: Iterable[str] | None = None
    ) -> Relation:
        """Return a per-user plan with the columns that the named features use; by default all.

        All users count in the item-side features, but with `only`, only those users get rows.
        """
        materialize = self.executor.materialize
        pairs: Relation = build_query(
            f"""select user, item, votes, points, blend_place, by_blend
            from (select *, {_build_midrank("item", "points desc")} as by_blend from $pairs)
            where is_shortlisted""",
            pairs=self._pairs,
        )
        pairs = materialize(pairs if only is None else filter_users(pairs, only))
        listed = build_query(
            f"""select *, {_build_midrank("model, item", "score desc")} as by_score,
                {_build_midrank("model, item", "z desc")} as by_z from $ranked""",
            ranked=self._ranked,
        )
        if self.k or only:
            listed = build_query(
                "select a.* from $rows a semi join $pairs b on a.user = b.user and a.item = b.item",
                rows=listed,
                pairs=pairs,
            )
        by_model = ", ".join(
            f"max(if(model = {index}, {name}, null)) as {name}{index}"
            for index in range(len(self.models))
            for name in _MODEL_COLUMNS
        )
        rows: Relation = build_query(
            f"select user, item, {by_model} from $listed group by user, item",
            listed=PartitionByUser(materialize(listed), self._input_row_count),
        )
        candidates = PartitionByUser(pairs, self.row_count)
        rows = join_columns(
            rows, candidates, ["user", "item"], "votes", "points", "blend_place", "by_blend"
        )
        items = build_query(
            """select item, count(*) as offered, cast(sum(points) as double) / 1e6 as exposure
            from $pairs group by item""",
            pairs=self._listed_pairs,
        )
        rows = join_columns(rows, materialize(items), ["item"], "offered", "exposure")
        expressions = " ".join(self.columns[n] for n in (self.columns if names is None else names))
        return self._join_sources(rows, expressions)

    @property
    def _input_row_count(self) -> int:
        return sum(model.row_count for model in self.models)

    @property
    def _has_times(self) -> bool:
        return bool(self.sources.log and self.sources.uses_times and self.sources.log.has_times)

    @cached_property
    def _ranked(self) -> Relation:
        """`user, model, item, rank, score, z`."""
        rows = lists.cut_to_depth(lists.drop_repeats(self.rows), self.models, self.depth)
        scores = ["score" if is_scored else "0 - rank" for is_scored in self.scored]
        return self.executor.materialize_by_user(
            build_query(
                f"""select user, model, item, cast(rank as int) as rank,
                    cast({sql.select_by_index("model", scores)} as double) as score,
                    {_round_to_grid("z")} as z
                from $rows""",
                rows=lists.add_statistics(rows),
            )
        )

    @cached_property
    def _listed_pairs(self) -> Relation:
        """`user, item, votes, best_rank, points, blend_place`, for every listed pair."""
        pairs = build_query(
            f"""select user, item, cast(count(*) as int) as votes, min(rank) as best_rank,
            cast(sum({STARTING_POINTS}) as int) as points from $ranked group by user, item""",
            ranked=PartitionByUser(self._ranked, self._input_row_count),
        )
        order = f"partition by user order by points desc, {lists.build_item_order(self.models[0])}"
        return self.executor.materialize_by_user(
            build_query(
                f"select *, cast(row_number() over ({order}) as int) as blend_place from $pairs",
                pairs=pairs,
            )
        )

    @cached_property
    def _affinities(self) -> PartitionByUser:
        """The history's affinities for every listed pair that has one."""
        assert self.sources.log is not None
        pairs = PartitionByUser(self._listed_pairs, self._input_row_count)
        rows = history_features.select_affinities(self.sources.log, pairs)
        return PartitionByUser(self.executor.materialize_by_user(rows), self._input_row_count)

    @cached_property
    def _pairs(self) -> Relation:
        """`_listed_pairs` with `is_shortlisted`."""
        k, log = self.k, None if self.sources.is_version_2 else self.sources.log
        length = max(60, 5 * (k or 0))
        conditions = [f"blend_place <= {length} or best_rank <= {k}" if k else "true"]
        rows: Relation = PartitionByUser(self._listed_pairs, self._input_row_count)
        if k and log and self._has_times:
            rows = join_columns(rows, self._affinities, ["user", "item"], "affinity_rank")
            conditions.append(f"affinity_rank <= {length // 2}")
        if k and log and self.sources.has_pair_features:
            repeats = history_features.select_repeat_ranks(log)
            rows = join_columns(rows, repeats, ["user", "item"], "repeat_rank")
            conditions.append(f"repeat_rank <= {length}")
        select = f"""select user, item, votes, points, blend_place,
            coalesce({" or ".join(conditions)}, false) as is_shortlisted from $rows"""
        if len(conditions) == 1:
            return build_query(select, rows=self._listed_pairs)
        return self.executor.materialize_by_user(build_query(select, rows=rows))

    @cached_property
    def _counts(self) -> tuple[int, int]:
        counts = self.executor.collect_row(
            build_query(
                """select count_if(blend_place = 1) as user_count,
                    count_if(is_shortlisted) as row_count from $pairs""",
                pairs=self._pairs,
            )
        )
        if not counts["row_count"]:
            raise InputError("There are no candidates: --seen and the rules leave no user an item.")
        return int(counts["user_count"]), int(counts["row_count"])

    @cached_property
    def _built_in_features(self) -> dict[str, str]:
        history, users = self.sources.history, sql.format_double(self.user_count)
        # About how many of this run's users the item suits.
        audience = f"({users} * {self._popularity})" if history else "offered"
        features: list[tuple[str, str]] = []
        for index, (model, is_scored) in enumerate(zip(self.models, self.scored, strict=True)):
            score, z, by_z = (
                expression if is_scored else ABSENT
                for expression in (f"score{index}", f"z{index}", f"by_z{index} / {audience}")
            )
            expressions = f"rank{index}", score, z, f"by_score{index} / {audience}", by_z
            features += zip((f"{model.name}_{c}" for c in _MODEL_COLUMNS), expressions, strict=True)
        logarithms = (f"coalesce(ln(by_score{i} / {audience}), 0)" for i in range(len(self.models)))
        features += [(name, name) for name in ("votes", "points", "blend_place")]
        features += [
            ("offered", f"offered / {users}"),
            ("exposure", f"exposure / {users}"),
            ("blend_item_place", f"by_blend / {users}"),
            ("blend_item_share", "by_blend / offered"),
            ("mean_item_ratio", _round_to_grid(f"({' + '.join(logarithms)}) / votes")),
        ]
        if history:
            mean_activity = sql.format_double(history.pair_count / history.users.row_count)
            features += [
                ("popularity", self._popularity),
                ("activity", f"coalesce(user_item_count, 0) / {mean_activity}"),
                ("popularity_gap", _round_to_grid(f"ln({self._popularity}) - mean_log_popularity")),
                ("offered_ratio", f"offered / {audience}"),
                ("exposure_ratio", f"exposure / {audience}"),
                ("blend_item_ratio", f"by_blend / {audience}"),
            ]
        if self.sources.log:
            features += history_features.AGE_FEATURES.items() if self._has_times else ()
            if not self.sources.is_version_2:
                features += history_features.list_history_features(
                    has_times=self._has_times, has_pairs=self.sources.has_pair_features
                ).items()
        table_features.validate_unique_names([name for name, _ in features])
        return dict(features)

    @cached_property
    def _table_features(self) -> list[TableFeature]:
        names = {self.models[0].names["user"], self.models[0].names["item"], "label"}
        if self.sources.log and not self.sources.is_version_2:
            # A name must mean the same with any log, whether or not that log gives the feature.
            names |= history_features.FEATURE_NAMES
        return table_features.list_table_features(
            self.sources.feature_tables,
            names | self._built_in_features.keys(),
            has_history=self.sources.history is not None,
        )

    @property
    def _popularity(self) -> str:
        """SQL for an item's fraction of the history, with one more pair of the tuning log."""
        assert self.sources.history is not None
        pair_count = self.sources.history.pair_count
        prior = sql.format_double(1 / (self.sources.tuned_pair_count or pair_count))
        return f"(coalesce(item_user_count, 0) / {sql.format_double(pair_count)} + {prior})"

    def _join_sources(self, rows: Relation, expressions: str) -> Relation:
        """Add the columns of the history and of the feature tables that `expressions` use."""
        history, log = self.sources.history, self.sources.log
        if history and sql.uses_columns(expressions, "item_user_count"):
            rows = join_columns(rows, history.items, ["item"], "item_user_count")
        if history and sql.uses_columns(expressions, "user_item_count", "mean_log_popularity"):
            users = build_query(
                f"""select user, count(*) as user_item_count,
                    avg(ln({self._popularity})) as mean_log_popularity
                from $pairs group by user""",
                pairs=join_columns(history.pairs, history.items, ["item"], "item_user_count"),
            )
            by_user = PartitionByUser(self.executor.materialize(users), history.users.row_count)
            rows = join_columns(rows, by_user, ["user"], "user_item_count", "mean_log_popularity")
        if log:
            rows = history_features.join_history(rows, log, expressions)
        if sql.uses_columns(expressions, *AFFINITY_COLUMNS):
            rows = join_columns(rows, self._affinities, ["user", "item"], *AFFINITY_COLUMNS)
        for table in self.sources.feature_tables:
            rows = table_features.join_table(rows, table, history, expressions)
        return rows
