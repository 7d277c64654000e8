"""The SQL side of sampling: the catalog, and one row for each user with that user's items."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.sampling import NegativeOptions
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.ranking import lists
from recblend.sampling.batches import EXCLUDED, POOLED, POSITIVE, ROLE_STRIDE
from recblend.sampling.catalog import Catalog
from recblend.sampling.sampler import Sampler, Settings
from recblend.sampling.times import TimeKeys
from recblend.tables.table import Table, build_output_schema

#: The states that a table gives to an item. The highest applies.
_UNLISTED, _DRAWABLE, _BANNED = 0, 1, 2


@dataclass(frozen=True)
class SamplingPlan:
    """The validated tables of one sample."""

    options: NegativeOptions
    log: Table
    catalog: Table | None
    exclude: Sequence[Table]
    hard: Table | None
    impressions: Table | None
    #: None unless the sampling is time-aware.
    time_keys: TimeKeys | None

    @property
    def _is_positive(self) -> str:
        condition = "label > 0" if self.log.has_column("label") else "true"
        if self.options.min_rating is None:
            return condition
        return f"{condition} and rating >= {sql.format_double(self.options.min_rating)}"

    def _union_item_rows(self) -> Relation:
        """Return `item, positive_user, state, is_positive, time_key` from all tables."""
        keys, state = self.time_keys, _UNLISTED if self.catalog else _DRAWABLE
        log_time = keys.log if keys and not keys.catalog else "cast(null as bigint)"
        user = f"if({self._is_positive}, user, null)"
        parts = [
            self.log.select(
                f"""item, {user} as positive_user, {state} as state,
                {self._is_positive} as is_positive, {log_time} as time_key"""
            )
        ]
        if self.catalog:
            catalog_time = keys.catalog if keys and keys.catalog else "null"
            parts.append(self.catalog.select(f"item, null, {_DRAWABLE}, false, {catalog_time}"))
        elif self.impressions:
            parts.append(self.impressions.select(f"item, null, {_DRAWABLE}, false, null"))
        banned = [table for table in self.exclude if not table.has_column("user")]
        parts += [table.select(f"item, null, {_BANNED}, false, null") for table in banned]
        return union_all(parts)

    def index_items(self) -> Relation:
        """Return each drawable or positive item with its `item_index`, which counts from 0.

        The draws depend on this order: by first time if time-aware, and then by integer id or by
        the hash of another id.
        """
        id_type = types.to_portable_type(self.log.types["item"])
        is_short_decimal = pa.types.is_decimal(id_type) and id_type.precision <= 18
        hashed = "cast(item as bigint)" if is_short_decimal else "item"  # as Spark hashes it
        order = "item" if pa.types.is_integer(id_type) else f"xxhash64({hashed}), item"
        is_drawable = f"max(state) = {_DRAWABLE}"
        columns = ["max(is_positive) as is_positive"]
        if self.options.strategy == "popularity":
            columns.append("count(distinct positive_user) as item_user_count")
        if self.time_keys:
            order = f"first_time nulls last, {order}"
            is_drawable += " and min(time_key) is not null"
            columns.append("min(time_key) as first_time")
        items = build_query(
            f"""select item, {is_drawable} as is_drawable, {", ".join(columns)}
            from $rows group by item""",
            rows=self._union_item_rows(),
        )
        return build_query(
            f"""select *, row_number() over (order by {order}) - 1 as item_index
            from $items where is_drawable or is_positive""",
            items=items,
        )

    def _union_pair_rows(self) -> Relation:
        """Return `user, item, role, time_key` from all tables, partitioned by user."""
        role, condition = str(POSITIVE), self._is_positive
        if self.options.strategy == "impressions" and self.impressions is None:
            role, condition = f"if(label > 0, {POSITIVE}, {POOLED})", f"label <= 0 or {condition}"
        time_key = self.time_keys.log if self.time_keys else "0"
        parts = [self.log.select(f"user, item, {role} as role, {time_key} as time_key", condition)]
        tables = [table for table in self.exclude if table.has_column("user")]
        parts += [table.select(f"user, item, {EXCLUDED}, 0") for table in tables]
        if self.impressions:
            is_taken = "label > 0" if self.impressions.has_column("label") else "false"
            parts.append(
                self.impressions.select(f"user, item, if({is_taken}, {EXCLUDED}, {POOLED}), 0")
            )
            tables.append(self.impressions)
        row_count = sum(table.row_count for table in (self.log, *tables))
        rows = PartitionByUser(union_all(parts), row_count)
        if self.hard is None:
            return rows
        min_rank, max_rank = self.options.hard_places
        pool = build_query(
            f"select user, item, {POOLED}, 0 from $top where rank >= {min_rank}",
            top=lists.rank_tables([self.hard], (), max_rank),
        )
        return union_all([rows, pool])

    def group_entries(self, items: Relation) -> Relation:
        """Return the hashes, the `entries` and their `times` for each user with a positive."""
        options = self.options
        columns = ["xxhash64(cast(user as string)) as user_hash"]
        if options.per == "user":
            seeds = f"{sql.format_bigint(options.seed)}, {sql.format_bigint(options.epoch)}"
            columns.append(f"xxhash64({seeds}, cast(user as string)) as positive_seed")
        if self.time_keys:
            columns.append("collect_list(time_key) as times")
        return build_query(
            f"""select user, {", ".join(columns)},
                collect_list(cast(item_index * {ROLE_STRIDE} + role as int)) as entries
            from $rows a join $items b on a.item = b.item
            group by user having min(role) = {POSITIVE}""",
            rows=self._union_pair_rows(),
            items=items,
        )

    def build_sampler(self, executor: Executor, items: Relation) -> Sampler:
        """Collect the catalog, which every worker then holds."""
        options = self.options
        table = executor.collect_table(
            build_query(f"select * from $items limit {limits.CATALOG + 1}", items=items)
        )
        if len(table) > limits.CATALOG:
            raise InputError(f"There are over {limits.CATALOG:,} items, the limit for sampling.")
        if not table["is_positive"].to_numpy().any():
            raise InputError(
                f"{self.log.name} has no positives: no row has a label above 0 and reaches "
                "--min-rating."
            )
        table = table.sort_by("item_index")
        slot_items = np.flatnonzero(table["is_drawable"].to_numpy())
        item_weights = slot_times = None
        if options.strategy == "popularity":
            item_weights = np.maximum(table["item_user_count"].to_numpy(), 1.0) ** options.alpha
        if self.time_keys:
            slot_times = table["first_time"].take(slot_items).to_numpy()
            if (factor := self.time_keys.catalog_factor) != 1:
                slot_times = slot_times * float(factor.numerator) / factor.denominator
        return Sampler(
            Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)}),
            Catalog(table["item"].combine_chunks(), slot_items, item_weights, slot_times),
        )

    def build_schema(self) -> pa.Schema:
        """Return the columns of the layout, under the log's names for the ids."""
        layout = self.options.layout
        user, item = self.log.get_field("user"), self.log.get_field("item")
        positive = item.with_name("positive")
        columns = {
            "pointwise": [user, item, pa.field("label", pa.int32())],
            "triplet": [user, positive, item.with_name("negative")],
            "list": [user, positive, pa.field("negatives", pa.list_(item.type))],
        }[layout]
        if self.options.probability:
            data_type = pa.list_(pa.float64()) if layout == "list" else pa.float64()
            columns.append(pa.field("probability", data_type))
            if layout != "pointwise":
                columns.append(pa.field("positive_probability", pa.float64()))
        return build_output_schema(
            columns, ("user", "item") if layout == "pointwise" else ("user",)
        )
